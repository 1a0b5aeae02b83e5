"""``cucim cells``."""

from pathlib import Path
from typing import Any

import click

from cucim._cli.headings import Grouped
from cucim._cli.job_options import job_options
from cucim._cli.models import class_names_option
from cucim._cli.options import check_workers
from cucim._cli.output import report_outcomes

_NOT_NEGATIVE = click.FloatRange(min=0)


@click.command(cls=Grouped, context_settings={"show_default": True})
@click.option(
    "--format",
    type=click.Choice(["parquet", "geojson", "csv", "h5ad"], case_sensitive=False),
    default="parquet",
    help="Save the cells as GeoParquet, as GeoJSON for QuPath, or without outlines as CSV or as "
    "AnnData for scanpy.",
)
@click.option(
    "--model",
    metavar="MODULE:NAME",
    help="Your own function from a tile's pixels to its labels, or a function that returns one, in "
    "place of the built-in detector.",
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
    "--measure",
    "properties",
    metavar="PROPERTY",
    multiple=True,
    help="Also measure this, such as intensity_median, optical_density or perimeter. Repeat it for "
    "several.",
)
@class_names_option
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
@job_options(0.05, None, " The default is `tissue`, or `none` with --channel.")
def cells(slides: tuple[str, ...], output: Path, mask: str | None, **options: Any) -> None:
    """Find, outline and measure the cells of whole slides.

    SLIDES are files, folders, or CSV lists. Each gets a table of its cells, and a picture of the
    outlines in one region. The built-in detector of nuclei is a classical baseline, with no claim
    of accuracy; --model plugs in a better one.
    """
    from cucim import pathology

    check_workers(options["workers"], options["scheduler"])
    if options["model"] and (options["channel"] or options["threshold"] is not None):
        raise click.UsageError("--channel and --threshold are for the built-in detector")
    outcomes = pathology.cells(slides, output, mask=mask or "auto", progress=True, **options)
    report_outcomes(outcomes, output)
