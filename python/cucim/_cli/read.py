"""``cucim read`` and ``cucim thumbnail``."""

from pathlib import Path

import click
import numpy as np

from cucim._cli.options import SLIDE, opening_options
from cucim._cli.output import output_option, save_picture
from cucim._slides.display import displayable
from cucim.clara._image import CuImage, description_of


@click.command()
@click.argument("slide", type=SLIDE)
@click.option(
    "--location",
    nargs=2,
    type=int,
    default=(0, 0),
    metavar="X Y",
    help="The top left corner, in pixels of level 0.",
)
@click.option(
    "--size",
    nargs=2,
    type=int,
    metavar="W H",
    help="The width and height, in pixels of the chosen level. The default is the whole level.",
)
@click.option(
    "--level",
    type=int,
    default=0,
    show_default=True,
    help="The level of the pyramid; 0 is the largest.",
)
@click.option(
    "--device",
    default="cpu",
    show_default=True,
    help="Where the tiles are decoded: cpu, cuda or cuda:N.",
)
@opening_options
@output_option(required=True)
def read(
    slide: str,
    location: tuple[int, int],
    size: tuple[int, int] | None,
    level: int,
    device: str,
    output: Path,
    series: int | str | None,
    override_mpp: float | None,
    kind: str | None,
) -> None:
    """Save a region of a slide."""
    image = CuImage(slide, series=series, mpp=override_mpp, kind=kind)
    region = image.read_region(location, size or (), level, device=device)
    if region.ndim > 3 and output.suffix.lower() != ".npy":
        raise ValueError(f"{slide} is a volume, which can be saved only as .npy")
    save_picture(output, np.from_dlpack(region, device="cpu"), image)


@click.command()
@click.argument("slide", type=SLIDE)
@click.option(
    "--size",
    type=click.IntRange(min=1),
    default=1024,
    show_default=True,
    help="The longer side of the picture in pixels, at most.",
)
@opening_options
@output_option(takes_jpeg=True, required=True)
def thumbnail(
    slide: str,
    size: int,
    output: Path,
    series: int | str | None,
    override_mpp: float | None,
    kind: str | None,
) -> None:
    """Save a small picture of the whole slide.

    In PNG and JPEG, fluorescence channels are stretched and coloured so that they can be seen.
    TIFF and NPY keep the values and the channels as they are.
    """
    image = CuImage(slide, series=series, mpp=override_mpp, kind=kind)
    pixels = np.asarray(image.thumbnail(size))
    if output.suffix.lower() in (".png", ".jpg", ".jpeg"):
        pixels = displayable(pixels, description_of(image))
    save_picture(output, pixels, image)
