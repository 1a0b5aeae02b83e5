"""``cucim read`` and ``cucim thumbnail``."""

from pathlib import Path

import click
import numpy as np

from cucim._cli.output import SLIDE, output_option, save_picture
from cucim.clara import CuImage


@click.command()
@click.argument("slide", type=SLIDE)
@click.option(
    "--location", nargs=2, type=int, default=(0, 0), metavar="X Y", help="In level-0 pixels."
)
@click.option("--size", nargs=2, type=int, metavar="W H", help="[default: the whole level]")
@click.option("--level", type=int, default=0, show_default=True)
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N.")
@output_option(required=True)
def read(
    slide: Path,
    location: tuple[int, int],
    size: tuple[int, int] | None,
    level: int,
    device: str,
    output: Path,
) -> None:
    """Save a region of a slide."""
    region = CuImage(slide).read_region(location, size or (), level, device=device)
    if region.ndim > 3 and output.suffix.lower() != ".npy":
        raise ValueError(f"{slide} is a volume, which can be saved only as .npy")
    save_picture(output, np.from_dlpack(region, device="cpu"), slide)


@click.command()
@click.argument("slide", type=SLIDE)
@click.option(
    "--size",
    type=click.IntRange(min=1),
    default=1024,
    show_default=True,
    help="The longer side, at most.",
)
@output_option(required=True)
def thumbnail(slide: Path, size: int, output: Path) -> None:
    """Save a small picture of the whole slide."""
    save_picture(output, np.asarray(CuImage(slide).thumbnail(size)), slide)
