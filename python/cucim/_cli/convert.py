"""``cucim convert``."""

import sys
import warnings
from pathlib import Path

import click

from cucim._cli.options import SLIDE, opening_options
from cucim._text import printable

_STEPS = 100


def _check_tile_size(context: click.Context, parameter: click.Parameter, size: int) -> int:
    if size % 16:
        raise click.BadParameter(f"{size} is not a multiple of 16")
    return size


@click.command(context_settings={"show_default": True})
@click.argument("src_file", type=SLIDE)
@click.argument(
    "dest_folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default="."
)
@click.option("--tile-size", type=click.IntRange(min=16), default=256, callback=_check_tile_size)
@click.option("--overlap", type=click.IntRange(min=0), default=0, help="Has no effect.")
@click.option("--num-workers", type=click.IntRange(min=0), default=0, help="0 uses every core.")
@click.option(
    "--compression",
    type=click.Choice(["jpeg", "deflate", "zstd", "raw", "none"], case_sensitive=False),
    default="jpeg",
)
@click.option("--output-filename", default="image.tif", help="NAME.ome.tif gives OME-TIFF.")
@opening_options
def convert(
    src_file: str,
    dest_folder: Path,
    tile_size: int,
    overlap: int,
    num_workers: int,
    compression: str,
    output_filename: str,
    series: int | str | None,
    override_mpp: float | None,
) -> None:
    """Convert a slide to a tiled pyramidal TIFF."""
    from cucim.clara import CuImage
    from cucim.clara.converter.tiff import svs2tif

    label = printable(f"Converting {src_file}")
    with (
        warnings.catch_warnings(record=True) as notes,
        click.progressbar(length=_STEPS, label=label, file=sys.stderr) as bar,
    ):
        svs2tif(
            CuImage(src_file, series=series, mpp=override_mpp),
            dest_folder,
            tile_size,
            overlap,
            num_workers,
            compression,
            output_filename,
            progress=lambda fraction: bar.update(int(fraction * _STEPS) - bar.pos),
        )
    for note in notes:
        click.echo(printable(f"Note: {note.message}"), err=True)
