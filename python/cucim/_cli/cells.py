"""``cucim cells``."""

import os
from pathlib import Path
from typing import Any

import click

from cucim._cli.options import (
    POSITIVE,
    check_workers,
    opening_options,
    slide_mpp_option,
    slides_and_output,
    tolerance_option,
    worker_options,
)
from cucim._cli.output import report_outcomes

_NOT_NEGATIVE = click.FloatRange(min=0)


@click.command(context_settings={"show_default": True})
@slides_and_output
@click.option(
    "--format",
    type=click.Choice(["parquet", "geojson", "csv"], case_sensitive=False),
    default="parquet",
    help="Save the cells as GeoParquet, as GeoJSON for QuPath, or as CSV without outlines.",
)
@click.option(
    "--model",
    metavar="MODULE:FUNCTION",
    help="Your own function from a tile's pixels to its labels, in place of the built-in detector.",
)
@click.option(
    "--channel",
    metavar="NAME|NUMBER",
    help="The channel in which nuclei are bright, such as DAPI. Without it the slide must be H&E.",
)
@click.option(
    "--min-area",
    type=_NOT_NEGATIVE,
    default=8.0,
    help="The area of the smallest nucleus that the detector keeps, in square micrometres.",
)
@click.option(
    "--threshold",
    type=float,
    help="The channel's value, or the optical density of haematoxylin, above which the detector "
    "sees a nucleus. By default it is fitted to each slide.",
)
@click.option(
    "--ring",
    type=_NOT_NEGATIVE,
    default=0.0,
    help="Also measure each channel in a ring of this many micrometres around each nucleus.",
)
@click.option(
    "--mask",
    help="Where to look for cells: `tissue`, `none` for everywhere, a file of annotations, a label "
    "image, or a folder with one such file for each slide. The default is `tissue`, or `none` "
    "with --channel.",
)
@click.option(
    "--mpp",
    type=POSITIVE,
    help="Segment at this pixel size in micrometres, instead of at full resolution.",
)
@tolerance_option(0.05)
@slide_mpp_option
@opening_options
@click.option(
    "--tile-size",
    type=click.IntRange(min=1),
    help="The side of the tiles that are segmented, in pixels. The default is 4096 for the "
    "built-in detector, and 2048 for a model.",
)
@click.option(
    "--margin",
    type=click.IntRange(min=1),
    default=64,
    help="The pixels that are added around each tile. Make it wider than a nucleus.",
)
@worker_options
def cells(
    slides: tuple[str, ...],
    output: Path,
    device: str,
    workers: int | None,
    scheduler: str | None,
    mask: str | None,
    **options: Any,
) -> None:
    """Find, outline and measure the cells of whole slides.

    SLIDES are files, folders, or CSV lists. Each gets a table of its cells, and a picture of the
    outlines in one region. The built-in detector of nuclei is a classical baseline, with no claim
    of accuracy; --model plugs in a better one.
    """
    from cucim._gpu.arrays import cp
    from cucim._jobs import run_task
    from cucim._jobs.inputs import find_slides
    from cucim._jobs.lists import BUILT_IN_MASKS

    check_workers(workers, scheduler)
    try:
        from cucim.pathology._tasks.cells.task import Cells, load_model

        if device.lower().startswith("cuda"):
            cp.cuda  # noqa: B018 (reading needs no CuPy, but segmenting does)
    except ImportError as error:
        raise click.ClickException(str(error)) from None
    if options["model"]:
        if options["channel"] or options["threshold"] is not None:
            raise click.UsageError("--channel and --threshold are for the built-in detector")
        load_model(options["model"])  # a misspelling would fail every slide
    mask = mask or ("none" if options["channel"] else "tissue")
    mask = mask.lower() if mask.lower() in BUILT_IN_MASKS else os.path.abspath(mask)
    if mask not in BUILT_IN_MASKS and not os.path.exists(mask):
        raise click.UsageError(f"--mask must be tissue, none, a file or a folder, not {mask}")
    entries = find_slides(slides, mask, options["series"], options["override_mpp"])
    options["tile_size"] = options["tile_size"] or (2048 if options["model"] else 4096)
    task = Cells(mask=mask, **options)
    outcomes = run_task(task, entries, output, device, workers, scheduler, True, unit="cells")
    report_outcomes(outcomes, output)
