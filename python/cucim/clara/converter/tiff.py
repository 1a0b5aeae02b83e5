"""cuCIM's converter, by its name and arguments."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from cucim._slides.arguments import as_count
from cucim._slides.kinds import Kind
from cucim._warnings import warn
from cucim._writing.slide_picture import is_mask_in_colour
from cucim.clara._image import CuImage, description_of, reader_of
from cucim.clara._pyramid import write_pyramid

__all__ = ["svs2tif"]

QUALITY = 95


def possible_compression(slide: CuImage, wanted: str | None) -> str | None:
    """JPEG is cuCIM's default, but only bright-field colour can bear it."""
    described, reader = description_of(slide), reader_of(slide)
    if str(wanted).lower() != "jpeg" or (
        described.kind is Kind.RGB
        and described.is_kind_certain
        and (described.shape[-1], described.typestr) == (3, "|u1")
        and not (reader.slide.indexed or is_mask_in_colour(reader, {}))
    ):
        return wanted
    warn(f"{slide.path} may be no photograph in 8-bit RGB, which JPEG is for; using Deflate")
    return "deflate"


def svs2tif(
    input_file: str | os.PathLike[str] | CuImage,
    output_folder: str | os.PathLike[str],
    tile_size: int,
    overlap: int,
    num_workers: int | None = os.cpu_count(),
    compression: str | None = "jpeg",
    output_filename: str = "image.tif",
    *,
    device: str = "cpu",
    progress: Callable[[float], object] | None = None,
) -> None:
    """Convert a slide of any format to a tiled pyramidal BigTIFF in `output_folder`.

    `compression` is ``"jpeg"`` (at quality 95), ``"deflate"``, ``"zstd"`` or None. All but 8-bit
    RGB gets Deflate instead of JPEG, with a warning. Tiles in a TIFF never overlap, so `overlap`
    has no effect. `device` and `progress` are as in `write_pyramid`.
    """
    as_count("overlap", overlap)
    with (
        contextlib.nullcontext(input_file)
        if isinstance(input_file, CuImage)
        else CuImage(input_file) as slide
    ):
        write_pyramid(
            Path(output_folder, output_filename),
            slide,
            tile_size=tile_size,
            compression=possible_compression(slide, compression),
            quality=QUALITY,
            device=device,
            num_workers=num_workers or 0,
            progress=progress,
        )
