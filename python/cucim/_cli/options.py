"""The arguments by which every command names and opens a slide."""

import os
from collections.abc import Callable
from typing import Any

import click

from cucim._slides.stores.remote import is_url

POSITIVE = click.FloatRange(min=0, min_open=True)


class _Slide(click.ParamType):
    name = "slide"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = os.fspath(value)
        return text if is_url(text) else str(click.Path(exists=True).convert(text, param, ctx))


SLIDE = _Slide()


def _series(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


def tolerance_option(default: float) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--mpp-tolerance",
        type=click.FloatRange(0, 1, max_open=True),
        default=default,
        help="If a level's pixel size is within this fraction of --mpp, the level is used without "
        "resizing, which keeps fine detail.",
    )


def opening_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the arguments `series` and `override_mpp`."""
    command = click.option(
        "--override-mpp",
        type=POSITIVE,
        metavar="MICROMETRES",
        help="The true size of a level-0 pixel, to use in place of the one that the file gives.",
    )(command)
    return click.option(
        "--series",
        metavar="NUMBER|NAME",
        callback=_series,
        help="Which image to read from a file that holds several. `cucim info` lists them.",
    )(command)
