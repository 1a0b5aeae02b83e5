"""The arguments and options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cucim._slides.kinds import Kind
from cucim._slides.stores.urls import is_url

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

POSITIVE = click.FloatRange(min=0, min_open=True)


class _Slide(click.ParamType):
    name = "slide"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = os.fspath(value)
        return text if is_url(text) else str(click.Path(exists=True).convert(text, param, ctx))


SLIDE = _Slide()


def number_or_name(text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


def together(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def tolerance_option(default: float) -> Decorator:
    return click.option(
        "--mpp-tolerance",
        type=click.FloatRange(0, 1, max_open=True),
        default=default,
        help="If a level's pixel size is within this fraction of --mpp, the level is used without "
        "resizing, which keeps fine detail.",
    )


slide_mpp_option: Decorator = click.option(
    "--slide-mpp",
    type=POSITIVE,
    help="The size of a level-0 pixel in micrometres, for slides whose files give none.",
)

opening_options = together(
    click.option(
        "--series",
        metavar="NUMBER|NAME",
        callback=lambda context, option, text: number_or_name(text),
        help="Which image to read from a file that holds several. `cucim info` lists them.",
    ),
    click.option(
        "--override-mpp",
        type=POSITIVE,
        metavar="MICROMETRES",
        help="The true size of a level-0 pixel, to use in place of the one that the file gives.",
    ),
    click.option(
        "--kind",
        type=click.Choice([it.value for it in Kind], case_sensitive=False),
        help="What the values mean, in place of what the file says: bright-field colour, "
        "channels of markers, labels, or plain numbers. `cucim info` shows it.",
    ),
)

slides_and_output = together(
    click.argument("slides", nargs=-1, required=True),
    click.option(
        "-o",
        "--output",
        type=click.Path(file_okay=False, path_type=Path),
        required=True,
        help="The folder for the results. Slides that it already holds are not done again.",
    ),
)

worker_options = together(
    click.option(
        "--device",
        default="auto",
        help="Where to work: cpu, cuda, cuda:N, or auto for a GPU if there is one.",
    ),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        help="Work on this many slides at once, in Dask workers that share this machine's GPUs.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at this address."),
)


def check_workers(workers: int | None, scheduler: str | None) -> None:
    if workers and scheduler:
        raise click.UsageError("give either --workers or --scheduler")
