"""``cucim extract``."""

from pathlib import Path
from typing import Any

import click

from cucim._cli.options import POSITIVE, opening_options
from cucim._cli.output import report_outcomes


@click.command(context_settings={"show_default": True})
@click.argument("slides", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder to fill, or to go on with.",
)
@click.option("--size", default=256, help="The side of a patch, in its own pixels.")
@click.option("--mpp", type=POSITIVE, help="Their size in micrometres.  [default: level 0's]")
@click.option(
    "--slide-mpp",
    type=POSITIVE,
    help="The size of a level-0 pixel in micrometres, for slides whose files give none.",
)
@opening_options
@click.option("--overlap", default=0, help="The pixels that neighbouring patches share.")
@click.option(
    "--mask",
    default="tissue",
    help="tissue, none, a GeoJSON file, or a folder with NAME.geojson for each slide.",
)
@click.option("--min-tissue", default=0.25, help="The share of a patch that the mask must cover.")
@click.option(
    "--format", type=click.Choice(["hdf5", "webdataset"], case_sensitive=False), default="hdf5"
)
@click.option("--shard-size", type=click.IntRange(min=1), default=4096, help="Patches in a shard.")
@click.option(
    "--jpeg-quality", type=click.IntRange(1, 100), help="Fill shards with JPEG instead of PNG."
)
@click.option("--skip-damaged", is_flag=True, help="Leave out damaged patches, not their slide.")
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@click.option("--workers", type=click.IntRange(min=1), help="Start so many Dask workers.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at this address.")
def extract(slides: tuple[str, ...], output: Path, **options: Any) -> None:
    """Cut slides into patches, for HDF5 or WebDataset.

    SLIDES are files, folders, or CSV lists. Run it again to go on where it stopped.
    """
    from cucim import pathology

    if options["workers"] and options["scheduler"]:
        raise click.UsageError("give either --workers or --scheduler")
    outcomes = pathology.extract(slides, output, progress=True, **options)
    report_outcomes(outcomes, output)
