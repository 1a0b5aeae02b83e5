"""A map of classes as annotations for QuPath."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from cucim._gpu.arrays import Array, array_module, to_host
from cucim._warnings import warn
from cucim.pathology._objects import geometry
from cucim.pathology._objects.detections import features_of
from cucim.pathology._objects.labels import compacted, only, pixel_counts
from cucim.pathology._objects.outlines import trace
from cucim.pathology._regions.frames import Frame
from cucim.pathology._regions.qupath import collection_start
from cucim.skimage import measure

from .tally import OUTSIDE

_MOST_REGIONS = 20_000  # QuPath grows slow beyond


def write_regions(
    path: Path, classes: Array, names: Sequence[str], step: int, frame: Frame
) -> None:
    """Each connected area of a class but 0. A pixel of `classes` is `step` of the frame's."""
    xp, drawn = array_module(classes), classes * (classes != OUTSIDE)
    labels, length, _ = compacted(measure.label(drawn, connectivity=1))
    if length - 1 > _MOST_REGIONS:
        warn(f"only the largest {_MOST_REGIONS:,} of {length - 1:,} regions become annotations")
        largest = np.argsort(pixel_counts(labels, length), kind="stable")[-_MOST_REGIONS:]
        labels = only(np.isin(np.arange(length), largest), labels)
    class_of = xp.zeros(length, np.uint8)
    class_of[labels] = drawn
    present, outlines = trace(labels, (0, 0))
    points, offsets = geometry.to_ragged(outlines)
    points = np.minimum(points * step * frame.scale, frame.extent)
    columns = {
        "label": present,
        "class": pa.array(names, pa.string()).take(to_host(class_of)[present]),
        geometry.GEOMETRY: geometry.from_ragged(points, *offsets),
    }
    features = (
        features_of(pa.table(columns), frame.origin, "annotation")[1:] if len(present) else b""
    )
    with path.open("wb") as file:
        file.writelines([collection_start(frame.origin).encode(), features, b"\n]}\n"])
