"""The options of the commands that cut many slides into patches."""

import click

from cucim._cli.options import (
    POSITIVE,
    Decorator,
    opening_options,
    slide_mpp_option,
    slides_and_output,
    together,
    tolerance_option,
    worker_options,
)


def patch_options(mpp_tolerance: float) -> Decorator:
    return together(
        slides_and_output,
        click.option(
            "--mpp",
            type=POSITIVE,
            help="The size of a patch's pixels in micrometres: 0.5 is about 20x. Without it, the "
            "slide's full resolution is used.",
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
            "--overlap",
            default=0,
            help="The number of pixels by which neighbouring patches overlap. The stride is the "
            "size minus this.",
        ),
        click.option("--pad", is_flag=True, help="Add patches that reach over the slide's edges."),
        click.option(
            "--mask",
            default="tissue",
            help="Where to take patches: `tissue` finds it, and `none` takes the whole slide. It "
            "may also be a file of annotations or a label image, or a folder with one named after "
            "each slide.",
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
            help="Where the annotations' coordinates start. On MRXS and SCN slides, QuPath's "
            "start at the bounds of the scanned area.",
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
        worker_options,
    )
