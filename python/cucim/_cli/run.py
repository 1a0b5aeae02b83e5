"""``cucim run``."""

import os
import sys

import click


@click.command(
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
    options_metavar="",
)
@click.argument(
    "words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="(SCRIPT | -m MODULE) ..."
)
def run(words: tuple[str, ...]) -> None:
    """Run a Python program that was written for OpenSlide, on anyCIM.

    Write `cucim run` in place of `python`. In the program and in its workers, `import openslide`
    then gives `cucim.openslide`.
    """
    from cucim.openslide import stand_in

    stand_in()
    os.execv(sys.executable, [sys.executable, *words])
