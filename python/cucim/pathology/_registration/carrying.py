"""Points, shapes, annotations and objects, taken from one slide to the other."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from cucim._slides.point_map import Points
from cucim._slides.reader import SlideReader
from cucim.pathology._regions.annotations import Annotations, placed_on
from cucim.pathology._regions.slides import on_host

Move = Callable[[Points], Points]
Opening = Callable[[], SlideReader]


def carried(things: Any, move: Move, longest_edge: float, source: Opening, target: Opening) -> Any:
    def bent(shapes: Any) -> Any:
        return shapely.transform(shapely.segmentize(shapes, longest_edge / 2), move)

    if isinstance(things, Annotations):
        is_placed = things.origin == "slide" and things.planes is None
        placed = things if is_placed else placed_on(source(), things)
        return replace(placed, polygons=bent(placed.polygons), origin="slide", planes=None)
    if hasattr(type(things), "polygons"):  # Objects, whose modules need an extra
        from cucim.pathology._objects.moving import moved_objects

        return moved_objects(things, bent, move, target())
    values = on_host(things)
    if values.dtype == object and shapely.is_geometry(values).all():
        return bent(things)
    if not values.size:
        return np.empty((0, 2))
    if values.shape[-1:] != (2,) or values.dtype.kind not in "iuf":
        raise ValueError(
            "expected points of shape (N, 2), Annotations, Objects or shapely shapes, not "
            f"{type(things).__name__} of shape {values.shape}"
        )
    return move(values.astype(np.float64))
