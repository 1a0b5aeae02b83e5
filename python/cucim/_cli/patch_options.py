"""The options of the commands that cut many slides into patches."""

from collections.abc import Callable
from pathlib import Path

import click

from cucim._cli.options import POSITIVE, opening_options, tolerance_option

Command = Callable[..., None]

_PATCHES: list[Callable[[Command], Command]] = [
    click.option(
        "--mpp",
        type=POSITIVE,
        help="The size of a patch's pixels in micrometres: 0.5 is about 20x. Without it, the "
        "slide's full resolution is used.",
    ),
    click.option(
        "--resample",
        type=click.Choice(["bilinear", "nearest", "lanczos"], case_sensitive=False),
        default="bilinear",
        help="How pixels are resized to --mpp. Lanczos is the sharpest, and nearest is for labels.",
    ),
    click.option(
        "--slide-mpp",
        type=POSITIVE,
        help="The size of a level-0 pixel in micrometres, for slides whose files give none.",
    ),
    opening_options,
    click.option(
        "--overlap",
        default=0,
        help="The number of pixels by which neighbouring patches overlap. The stride is the size "
        "minus this.",
    ),
    click.option("--pad", is_flag=True, help="Add patches that reach over the slide's edges."),
    click.option(
        "--mask",
        default="tissue",
        help="Where to take patches: `tissue` finds it, and `none` takes the whole slide. It may "
        "also be a file of annotations or a label image, or a folder with one named after each "
        "slide.",
    ),
    click.option(
        "--mask-class",
        "mask_classes",
        metavar="NAME",
        multiple=True,
        help="Use only the annotations of this class. Repeat it for several classes.",
    ),
    click.option(
        "--mask-origin",
        type=click.Choice(["slide", "bounds"], case_sensitive=False),
        help="Where the annotations' coordinates start. On MRXS and SCN slides, QuPath's start at "
        "the bounds of the scanned area.",
    ),
    click.option("--keep-pen", is_flag=True, help="Count pen marks as tissue."),
    click.option(
        "--min-tissue",
        default=0.25,
        help="Keep a patch only if the mask covers at least this fraction of it.",
    ),
    click.option(
        "--skip-damaged",
        is_flag=True,
        help="Leave out the patches that cannot be read, instead of failing their slide.",
    ),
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
]


def patch_options(mpp_tolerance: float) -> Callable[[Command], Command]:
    options: list[Callable[[Command], Command]] = [
        click.argument("slides", nargs=-1, required=True),
        click.option(
            "-o",
            "--output",
            type=click.Path(file_okay=False, path_type=Path),
            required=True,
            help="The folder for the results. A run that was stopped goes on in it.",
        ),
        _PATCHES[0],
        tolerance_option(mpp_tolerance),
        *_PATCHES[1:],
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
