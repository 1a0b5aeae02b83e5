"""``write_pyramid``."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cucim._slides.arguments import as_count
from cucim._slides.devices import Device, best_gpu
from cucim._slides.kinds import Kind
from cucim._slides.slide import pixel_sides
from cucim._writing import write
from cucim._writing.containers import choose_container
from cucim._writing.guard import guarding, refuse_to_replace
from cucim._writing.picture import of_array
from cucim._writing.settings import Settings
from cucim._writing.slide_picture import of_slide
from cucim.clara._image import CuImage, address_of, reader_of


def write_pyramid(
    path: str | os.PathLike[str],
    image: Any,
    *,
    format: str | None = None,
    tile_size: int = 256,
    compression: str | None = "auto",
    quality: int = 90,
    labels: bool = False,
    kind: str | None = None,
    mpp: float | tuple[float, float] | None = None,
    icc_profile: bytes | None = None,
    channel_names: Sequence[str] | None = None,
    keep_associated: bool = False,
    dicom_fields: Mapping[str, Any] | None = None,
    device: Device | str = "cpu",
    num_workers: int = 0,
    progress: Callable[[float], object] | None = None,
    **plane: int,
) -> None:
    """Write an array or a slide as a tiled pyramid, holding only a few rows of tiles in memory.

    The output appears under its name only once it is complete. It replaces only an earlier
    output that nobody has changed, and raises ``FileExistsError`` for anything else.

    Parameters
    ----------
    path, format
        The format is ``"tiff"``, ``"ome-tiff"``, ``"ome-zarr"`` (version 0.5), ``"ome-zarr-0.4"``
        or ``"dicom"``, which is a folder. Without one, a name that ends in ``.ome.tif`` gives
        OME-TIFF, one that ends in ``.zarr`` gives OME-Zarr, and others give plain BigTIFF.
    image
        A ``CuImage`` or its path; or an array of (height, width) or (height, width, channels)
        that can be sliced, such as NumPy's, CuPy's or Dask's.
    tile_size
        A multiple of 16. Levels halve until one would be smaller than a tile.
    compression, quality
        ``"jpeg"`` at `quality`, ``"deflate"``, ``"zstd"`` or None. ``"auto"`` is JPEG for 8-bit
        RGB, and lossless for all else and in OME-Zarr. ``"copy"`` checks and keeps a slide's own
        JPEG or JPEG 2000 tiles, and makes only the levels that it lacks.
    labels, kind
        What the values mean, in place of the slide's own `CuImage.kind`. ``labels=True`` is short
        for ``kind="labels"``, whose smaller levels pick a pixel instead of averaging. An array
        of booleans has labels, and one of three or four bytes, or three of uint16, is RGB.
    mpp, icc_profile, channel_names
        The pixel size in micrometres, the colour profile and a name for each channel.
        A slide's own are kept unless these are given.
    keep_associated
        Whether to copy the label, the macro and the thumbnail, which can show a patient's name.
    dicom_fields
        Values by DICOM keyword, such as ``{"PatientID": "A17"}``.
    device
        Where JPEG is made: ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for a GPU if there
        is one. The output is the same on each.
    num_workers
        The threads that encode. With 0, as many as the machine allows.
    progress
        Called now and then with the fraction that is done.
    **plane
        ``Z`` and ``T`` choose a focal plane and a time point of a slide. Without them, the OME
        formats keep every one, and DICOM every focal plane. A format that cannot raises an error.

    Examples
    --------
    >>> write_pyramid("slide.ome.tif", "slide.svs", compression="copy")
    >>> write_pyramid("classes.tif", classes, labels=True, mpp=0.5)
    """
    path, workers = Path(path), as_count("num_workers", num_workers)
    if dicom_fields and str(format).lower() != "dicom":
        raise ValueError("dicom_fields are only for format='dicom'")
    if labels and kind is not None and Kind.called(kind) is not Kind.LABELS:
        raise ValueError(f"labels=True contradicts kind={kind!r}")
    given = Kind.LABELS if labels else None if kind is None else Kind.called(kind)
    if isinstance(image, str | bytes | os.PathLike):
        image = CuImage(image)
    if isinstance(image, CuImage):
        refuse_to_replace(address_of(image), path)
    container = choose_container(path, format)
    if isinstance(image, CuImage):
        picture = of_slide(reader_of(image).of_kind(given), workers, plane, container)
    elif plane:
        raise ValueError(f"there is no argument {next(iter(plane))!r} for an array")
    else:
        picture = guarding(path, image, of_array(image))
    settings = Settings(
        tile_size,
        compression,
        quality,
        keep_associated,
        dicom_fields or {},
        best_gpu(device),
        workers,
    )
    if channel_names is not None:
        picture = picture.with_channel_names(channel_names)
    if given:
        picture = picture.of_kind(given)
    if mpp is not None:
        picture = replace(picture, pixel_size=pixel_sides(mpp))
    if icc_profile is not None:
        picture = replace(picture, icc_profile=icc_profile)
    write(path, picture, container, settings, progress)
