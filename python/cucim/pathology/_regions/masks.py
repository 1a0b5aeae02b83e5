"""Whatever may be given as a mask, as an array that spans the slide."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._slides.exchange import to_numpy
from cucim._slides.view import Pair, View
from cucim.clara._image import CuImage, description_of, reader_of

from .annotations import ANNOTATION_SUFFIXES, are_annotations, placed_on, read_annotations
from .annotations.drawing import Outlines
from .slides import as_slide, on_host

MASK_SUFFIXES = (*ANNOTATION_SUFFIXES, ".tif", ".tiff", ".ome.tif", ".ome.zarr", ".zarr", ".png")

_PIXELS_IN_PATCH, _LONGEST_SIDE = 32, 4096


def mask_array(mask: Any, slide: CuImage, footprint: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Annotations and label images are drawn finely enough for patches of `footprint`."""
    if mask is None:
        return None
    shape = overview_shape(slide, footprint)
    if are_annotations(mask):
        outlines = Outlines(placed_on(slide, read_annotations(mask)).polygons)
        return outlines.draw((0, 0), np.divide(slide.size("XY"), shape[::-1]), shape) > 0
    picture = label_picture(mask, slide)
    return (overview_of(picture, shape) if isinstance(picture, CuImage) else picture) != 0


def mask_in(folder: str, stem: str, slide: str) -> str:
    """A slide's file in a folder of masks. One that is missing fails when it is read."""
    paths = [os.path.join(folder, stem + suffix) for suffix in MASK_SUFFIXES]
    others = (it for it in paths if os.path.realpath(it) != os.path.realpath(slide))
    return next(filter(os.path.exists, others), paths[0])


def overview_shape(slide: CuImage, footprint: NDArray[Any]) -> tuple[int, int]:
    width, height = slide.size("XY")
    pixel = max(1, footprint.min() / _PIXELS_IN_PATCH, max(width, height) / _LONGEST_SIDE)
    return math.ceil(height / pixel), math.ceil(width / pixel)


def label_picture(source: Any, slide: CuImage) -> CuImage | NDArray[Any]:
    """A picture of one channel that spans the slide. A slide's formats are left unread."""
    if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".png"):
        with Image.open(source) as png:
            source = np.asarray(png)
    if isinstance(source, str | os.PathLike | CuImage):
        picture: CuImage | NDArray[Any] = (image := as_slide(source))
        is_single = len(description_of(image).stored_channel_names) == 1
        shape = picture.shape[-3:-1] if is_single else picture.shape[-3:]
    else:
        picture = on_host(source)
        shape = picture.shape
    if len(shape) != 2 or not all(shape):
        raise ValueError(
            f"a mask must be annotations, or a 2-D picture of one channel, and this has shape "
            f"{tuple(shape)}"
        )
    (rows, columns), (width, height) = shape, slide.size("XY")
    if abs(rows * width - columns * height) > width + height + 0.02 * rows * width:
        raise ValueError(
            f"a mask of {rows} rows and {columns} columns does not span {slide.path}, "
            f"which has {height} and {width}"
        )
    return picture


def label_view(labels: CuImage, scale: Pair, gpu: int | None) -> View:
    """It always resamples, so a region's corner may be a fraction."""
    view = reader_of(labels).view_at_scale(scale, gpu).scaled_to(scale, "nearest")
    return view.with_channels(0, description_of(labels))


def overview_of(labels: CuImage, shape: tuple[int, int]) -> NDArray[Any]:
    """No larger than `shape`, and with no values but the picture's own."""
    extent = np.array(labels.size("XY"))
    sides = np.minimum(extent, shape[::-1])
    view = label_view(labels, tuple(extent / sides), None)
    batch = view.reader(np.zeros((1, 2), np.int64), tuple(sides.tolist())).next_with_failures()
    assert batch
    if batch[2]:
        raise RuntimeError(batch[2][0])
    return to_numpy(batch[0])[0, ..., 0]
