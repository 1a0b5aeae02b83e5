"""What the tests of objects share."""

import numpy as np
import shapely

from cucim.skimage import measure


def components(tile):
    return measure.label(tile[..., 0])


def painted(labels, polygons, shape):
    """The label image, by asking shapely which polygon holds the middle of each pixel."""
    image, (y, x) = np.zeros(shape, np.int64), np.indices(shape) + 0.5
    for label, polygon in zip(labels, polygons, strict=True):
        image[shapely.contains_xy(polygon, x, y)] += label
    return image
