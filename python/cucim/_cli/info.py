"""``cucim info``."""

import json

import click
import numpy as np

from cucim._cli.options import SLIDE, opening_options
from cucim._cli.output import print_table
from cucim.clara import CuImage


@click.command()
@click.argument("slide", type=SLIDE)
@click.option("--json", "as_json", is_flag=True, help="Print all the metadata, as JSON.")
@opening_options
def info(
    slide: str,
    as_json: bool,
    series: int | str | None,
    override_mpp: float | None,
    kind: str | None,
) -> None:
    """Show a slide's format, kind, levels and pixel size."""
    image = CuImage(slide, series=series, mpp=override_mpp, kind=kind)
    if as_json:
        click.echo(json.dumps(image.metadata, indent=2))
        return
    (x, y), unit = image.spacing("XY"), image.spacing_units("X")[0]
    rows = {
        "path": image.path,
        "format": image.metadata["cucim"]["format"],
        "kind": image.kind,
        "channels": f"{', '.join(image.channel_names)} ({np.dtype(image.typestr)})",
        "pixel size": f"{x:.6g} x {y:.6g} {unit}" if image.mpp else "unknown",
        "magnification": f"{image.magnification:g}" if image.magnification else "unknown",
        "axes": ", ".join(f"{a} {n}" for a, n in zip(image.dims, image.shape, strict=True)),
        "associated": ", ".join(sorted(image.associated_images)) or "none",
    }
    if len(image.series) > 1:
        rows |= {f"series {number}": name for number, name in enumerate(image.series)}
    levels = image.resolutions
    for level in range(levels["level_count"]):
        width, height = levels["level_dimensions"][level]
        tile_width, tile_height = levels["level_tile_sizes"][level]
        layout = f"tiles of {tile_width} x {tile_height}" if tile_width else "strips"
        downsample = levels["level_downsamples"][level]
        rows[f"level {level}"] = f"{width} x {height}, downsample {downsample:.6g}, {layout}"
    print_table(rows)
