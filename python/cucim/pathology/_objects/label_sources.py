"""The labels that `measure_objects` is given, on the grid of the image that it measures."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.reader import SlideReader
from cucim.pathology._regions.frames import Box
from cucim.pathology._regions.labels import open_labels, read_labels
from cucim.pathology._regions.slides import extent_of, on_host
from cucim.pathology._regions.tiler import TiledImage

from . import geometry
from .formats import PARQUET_SUFFIXES, GeoParquet
from .geometry import GEOMETRY, outlines_of
from .objects import Objects, batches_of
from .painting import PaintedLabels

_MOST_SCALE_ERROR = 0.02


def labels_for(given: Any, image: TiledImage | None, gpu: int | None) -> TiledImage:
    is_file = (
        isinstance(given, str | os.PathLike) and Path(given).suffix.lower() in PARQUET_SUFFIXES
    )
    if is_file or isinstance(given, Objects):
        batches = GeoParquet(Path(given)) if is_file else batches_of(given)
        return TiledImage(_painted(batches, image), gpu)
    source = open_labels(given)
    labels = TiledImage(source, gpu, channels=0 if isinstance(source, SlideReader) else None)
    if image is None or labels.box == image.box or len(labels.channel_names) != 1:
        return labels
    _check_spans(labels, image)
    return TiledImage(_Stretched(source, image.box.shape), gpu)


def _painted(batches: Any, image: TiledImage | None) -> PaintedLabels:
    kept = [it.select(["label", GEOMETRY]) for it in batches if len(it)]
    corners = [geometry.to_ragged(outlines_of(it))[0].max(axis=0) for it in kept]
    width, height = np.rint(np.max([(1, 1), *corners], axis=0)).astype(int).tolist()
    shape = image.box.shape if image else (height, width)
    # At a coarser pixel size, the last pixel may reach a little beyond level 0.
    if (
        height > shape[0] * (1 + _MOST_SCALE_ERROR) + 1
        or width > shape[1] * (1 + _MOST_SCALE_ERROR) + 1
    ):
        raise ValueError(f"the objects reach {(height, width)}, beyond the image's {shape}")
    return PaintedLabels(kept.__getitem__, len(kept), shape, (1, 1))


def _check_spans(labels: TiledImage, image: TiledImage) -> None:
    """They may differ in their pixel size, but not in what they show."""
    own, wanted = np.array(labels.frame.extent), np.array(image.frame.extent)
    if labels.frame.pixel_size and image.frame.pixel_size:
        scale = np.divide(labels.frame.pixel_size, image.frame.pixel_size)
    else:
        scale = np.full(2, math.sqrt((wanted / own).prod()))
    is_rescaled = (abs(scale - 1) > _MOST_SCALE_ERROR).any() or labels.frame.pixel_size
    if not (is_rescaled and (abs(own * scale - wanted) < np.maximum(scale, 1) - 1e-6).all()):
        raise ValueError(
            f"the labels have a height and width of {labels.box.shape}, "
            f"and the image {image.box.shape}, which is not the same area at another pixel size"
        )


class _Stretched:
    """Labels as an array of another shape, in which each pixel has the label at its centre."""

    def __init__(self, source: Any, shape: tuple[int, int]) -> None:
        self._source, self.shape = source, shape

    def __getitem__(self, index: tuple[slice, slice]) -> NDArray[Any]:
        source = self._source
        is_slide = isinstance(source, SlideReader)
        own = tuple(extent_of(source)[::-1].tolist()) if is_slide else source.shape[:2]
        rows, columns = (
            ((np.arange(it.start, it.stop) + 0.5) * (count / side)).astype(int)
            for it, count, side in zip(index, own, self.shape, strict=True)
        )
        box = Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
        whole = Box(0, 0, *own)
        part = read_labels(source, own, box) if is_slide else on_host(source[box.within(whole)])
        return part[np.ix_(rows - box.top, columns - box.left)]
