"""Objects on another slide."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from cucim._slides.reader import SlideReader
from cucim.pathology._regions.tiler import TiledImage

from .formats import Provenance
from .geometry import GEOMETRY, from_shapely, outlines_of, to_shapely
from .objects import Objects, batches_of


def moved_objects(
    objects: Objects, bend: Callable[[Any], Any], move: Callable[[Any], Any], slide: SlideReader
) -> Objects:
    """Given what takes shapes to `slide`, and what takes points there."""

    def moved(batch: pa.Table) -> pa.Table:
        shapes = bend(to_shapely(outlines_of(batch)))
        x, y = move(np.column_stack([batch["x"], batch["y"]]) + 0.5).T - 0.5
        new = {"x": x, "y": y, "area": shapely.area(shapes), GEOMETRY: from_shapely(shapes)}
        return pa.table({name: new.get(name, batch[name]) for name in batch.column_names})

    found_in = Provenance.of(TiledImage(slide, None), objects._found_in.channel_names)
    return Objects([*map(moved, batches_of(objects))], len(objects), found_in)
