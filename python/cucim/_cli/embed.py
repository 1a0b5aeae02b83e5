"""``cucim embed``."""

from pathlib import Path
from typing import Any

import click

from cucim._cli.headings import Grouped
from cucim._cli.job_options import grid_options, job_options
from cucim._cli.models import model_options
from cucim._cli.options import check_workers
from cucim._cli.output import report_outcomes


@click.command(cls=Grouped, context_settings={"show_default": True})
@click.option(
    "--model",
    required=True,
    help="A name that `cucim models` lists, such as uni; a timm name such as resnet50.a1_in1k; "
    "hf-hub:OWNER/NAME or a folder, in timm's or transformers' format; a .pt2 file from "
    "torch.export; or package.module:name for your own model, or a function that returns it.",
)
@model_options
@click.option(
    "--pool",
    type=click.Choice(["output", "class", "mean", "class+mean"], case_sensitive=False),
    help="Keep the model's output, its class token, the mean of its patch tokens, or both of "
    "those. The default is what its authors use.",
)
@click.option(
    "--size", type=int, help="The side of a patch in pixels. The default is the model's, or 224."
)
@job_options(mpp_tolerance=0.05)
@grid_options
@click.option(
    "--layout",
    type=click.Choice(["trident", "clam", "stamp"], case_sensitive=False),
    default="trident",
    help="Lay out the files as this tool expects them.",
)
@click.option(
    "--batch-size", default=256, help="The number of patches that the model gets at once."
)
def embed(slides: tuple[str, ...], output: Path, **options: Any) -> None:
    """Save a model's embedding of every patch of tissue.

    SLIDES are files, folders, or CSV lists. Each slide gets an HDF5 file with the features and the
    coordinates of its patches. A model that `cucim models` lists brings its own --size and --mpp.
    Run the command again to go on where it stopped.
    """
    from cucim import pathology

    check_workers(options["workers"], options["scheduler"])
    outcomes = pathology.embed(slides, output, progress=True, **options)
    report_outcomes(outcomes, output)
