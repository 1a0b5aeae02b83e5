"""``cucim qc``."""

from pathlib import Path
from typing import Any

import click

from cucim._cli.headings import Grouped
from cucim._cli.options import (
    POSITIVE,
    check_workers,
    opening_options,
    slide_mpp_option,
    slides_and_output,
    worker_options,
)
from cucim._cli.output import report_outcomes
from cucim._text import printable


@click.command(cls=Grouped, context_settings={"show_default": True})
@slides_and_output
@click.option(
    "--max-blur",
    type=POSITIVE,
    default=1.5,
    metavar="MICROMETRES",
    help="Tissue counts as blurred above this. A sharp scan measures under 1.",
)
@slide_mpp_option
@opening_options
@worker_options
def qc(slides: tuple[str, ...], output: Path, **options: Any) -> None:
    """Check slides for blur, pen, damage and unusual stain.

    SLIDES are files, folders, or CSV lists. The output folder gets qc.csv, each slide's masks for
    QuPath, and index.html, which shows the outliers first. No slide is left out.
    """
    from cucim import pathology

    check_workers(options["workers"], options["scheduler"])
    outcomes = pathology.quality(slides, output, progress=True, **options)
    click.echo(printable(f"Open {output / 'index.html'} in a browser."))
    report_outcomes(outcomes, output)
