"""``cucim register``."""

from pathlib import Path
from typing import Any

import click

from cucim._cli.options import (
    Decorator,
    check_workers,
    number_or_name,
    slides_and_output,
    worker_options,
)
from cucim._cli.output import report_outcomes

_FORMATS = "ome-tiff", "ome-zarr"


def _channel_option(slide: str) -> Decorator:
    return click.option(
        f"--{slide}-channel",
        metavar="NAME|NUMBER",
        callback=lambda context, option, text: number_or_name(text),
        help=f"The {slide} slide's channel of nuclei, if it is not called DAPI or the like.",
    )


@click.command(context_settings={"show_default": True})
@slides_and_output
@click.option(
    "--model",
    type=click.Choice(["rigid", "affine", "elastic"], case_sensitive=False),
    default="elastic",
    help="`rigid` turns, mirrors and shifts. `affine` also stretches. `elastic` adds a smooth "
    "field.",
)
@_channel_option("fixed")
@_channel_option("moving")
@click.option(
    "--write",
    type=click.Choice(["tiff", *_FORMATS], case_sensitive=False),
    help="Also write each warped slide as a pyramid of this format.",
)
@click.option(
    "--merge",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="Also write the channels of a fixed slide and of all its warped slides as one image.",
)
@worker_options
def register(
    slides: tuple[str, ...],
    output: Path,
    merge: str | None,
    device: str,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Lay moving slides over a fixed one.

    SLIDES are the fixed slide and then the moving ones, or one CSV list with the columns `fixed`
    and `moving`. Each transform is saved in registrations/, and every command reads that file as
    the warped slide. Look at the overlays in pictures/.
    """
    from cucim._jobs import Running
    from cucim.pathology._tasks import registering

    check_workers(workers, scheduler)
    running = Running(device, workers, scheduler, progress=True)
    outcomes = registering.Registering(**options).run(slides, output, running)
    if merge:
        registering.merge(slides, outcomes, output, merge, device)
    report_outcomes(outcomes, output)
