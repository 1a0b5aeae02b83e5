"""The options of the commands that work on the tissue of many slides."""

import click

from cucim._cli.options import (
    POSITIVE,
    Decorator,
    number_or_name,
    opening_options,
    slide_mpp_option,
    slides_and_output,
    together,
    tolerance_option,
    worker_options,
)


def job_options(
    mpp_tolerance: float, mask: str | None = "tissue", more_on_masks: str = ""
) -> Decorator:
    return together(
        slides_and_output,
        click.option(
            "--mpp",
            type=POSITIVE,
            help="The pixel size to work at, in micrometres: 0.5 is about 20x. The default "
            "is the slide's full resolution, or in `embed` that of a named encoder.",
        ),
        tolerance_option(mpp_tolerance),
        click.option(
            "--resample",
            type=click.Choice(["bilinear", "nearest", "lanczos"], case_sensitive=False),
            default="bilinear",
            help="How pixels are resized to --mpp. Lanczos is the sharpest, and nearest is for "
            "labels.",
        ),
        slide_mpp_option,
        opening_options,
        click.option(
            "--use-channel",
            "channels",
            metavar="NAME|NUMBER",
            multiple=True,
            callback=lambda context, option, given: [*map(number_or_name, given)] or None,
            help="Use this channel. Repeat it for several. By default all are used, matched by "
            "their names.",
        ),
        click.option(
            "--mask",
            default=mask,
            help="Where to work: `tissue` finds it, and `none` takes the whole slide. It may also "
            "be a file of annotations or a label image, or a folder with files named after the "
            "slides." + more_on_masks,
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
            help="Where the annotations' coordinates start, if their file does not tell. On MRXS "
            "and SCN slides, QuPath's start at the bounds of the scanned area.",
        ),
        click.option("--keep-pen", is_flag=True, help="Count pen marks as tissue."),
        click.option(
            "--max-blur",
            type=POSITIVE,
            metavar="MICROMETRES",
            help="Leave out tissue that is more blurred than this, as `cucim qc` measures it. 1.5 "
            "is clearly blurred.",
        ),
        click.option(
            "--skip-damaged",
            is_flag=True,
            help="Leave out what cannot be decoded, instead of failing its slide.",
        ),
        worker_options,
    )


grid_options = together(
    click.option(
        "--overlap",
        default=0,
        help="The number of pixels by which neighbouring patches overlap. The stride is the "
        "size minus this.",
    ),
    click.option("--pad", is_flag=True, help="Add patches that reach over the slide's edges."),
    click.option(
        "--min-tissue",
        default=0.25,
        help="Keep a patch only if the mask covers at least this fraction of it.",
    ),
)
