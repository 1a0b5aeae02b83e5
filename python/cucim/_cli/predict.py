"""``cucim predict``."""

from pathlib import Path
from typing import Any

import click

from cucim._cli.headings import Grouped
from cucim._cli.job_options import job_options
from cucim._cli.models import class_names_option, model_options
from cucim._cli.options import check_workers
from cucim._cli.output import report_outcomes


@click.command(cls=Grouped, context_settings={"show_default": True})
@click.option(
    "--model",
    required=True,
    help="A network that gives a score for each class and pixel: package.module:name for the "
    "network or a function that returns it, or a .pt2 file from torch.export.",
)
@model_options
@class_names_option
@click.option(
    "--activation",
    type=click.Choice(["auto", "softmax", "sigmoid", "none"], case_sensitive=False),
    default="auto",
    help="What turns the scores into probabilities. `auto` is softmax, or sigmoid for a single "
    "channel, unless the first batch gives probabilities already.",
)
@click.option(
    "--save",
    type=click.Choice(["classes", "probabilities"], case_sensitive=False),
    default="classes",
    help="Save the likeliest class of each pixel, or a channel of probabilities for each class.",
)
@click.option(
    "--tile-size",
    type=click.IntRange(min=1),
    help="The side of the squares that the network gets, in pixels. The default is 1024, or "
    "the size that a .pt2 file demands.",
)
@click.option(
    "--margin",
    type=click.IntRange(min=0),
    help="The pixels on each side of a square that are blended with its neighbours. The default is "
    "a sixteenth of the side.",
)
@click.option(
    "--batch-size",
    type=click.IntRange(min=1),
    help="The number of squares in a batch. The default makes some 8 million pixels.",
)
@job_options(mpp_tolerance=0.05)
def predict(slides: tuple[str, ...], output: Path, **options: Any) -> None:
    """Segment the tissue of slides with your own network.

    SLIDES are files, folders, or CSV lists. Each slide gets a pyramid of classes or probabilities,
    its regions as annotations for QuPath, and a picture. areas.csv has the area of each class. Run
    the command again to go on where it stopped.
    """
    from cucim import pathology

    check_workers(options["workers"], options["scheduler"])
    report_outcomes(pathology.predict(slides, output, progress=True, **options), output)
