"""``cucim extract``."""

from pathlib import Path
from typing import Any

import click

from cucim._cli.headings import Grouped
from cucim._cli.job_options import grid_options, job_options
from cucim._cli.options import check_workers
from cucim._cli.output import report_outcomes


@click.command(cls=Grouped, context_settings={"show_default": True})
@click.option("--size", default=256, help="The side of a patch in pixels.")
@job_options(mpp_tolerance=0)
@grid_options
@click.option(
    "--format",
    type=click.Choice(["hdf5", "webdataset", "coords"], case_sensitive=False),
    default="hdf5",
    help="hdf5 writes a file for each slide, and webdataset writes tar shards. coords writes HDF5 "
    "files with the coordinates alone.",
)
@click.option(
    "--shard-size",
    type=click.IntRange(min=1),
    default=4096,
    help="The number of patches in a WebDataset shard.",
)
@click.option(
    "--jpeg-quality",
    type=click.IntRange(1, 100),
    help="Fill the shards with JPEG of this quality, instead of PNG.",
)
def extract(slides: tuple[str, ...], output: Path, **options: Any) -> None:
    """Cut slides into patches, and save them as HDF5 or WebDataset.

    SLIDES are files, folders, or CSV lists. Run it again to go on where it stopped.
    """
    from cucim import pathology

    check_workers(options["workers"], options["scheduler"])
    outcomes = pathology.extract(slides, output, progress=True, **options)
    report_outcomes(outcomes, output)
