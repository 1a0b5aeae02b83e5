"""The jobs of objects.py with OpenSlide, tifffile, scikit-image and OpenCV, a process to a core.

Each function does one tile. They neither join objects across tiles nor make smaller levels.
"""

import json
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
import openslide
import shapely
import tifffile
from scipy import ndimage
from skimage import color, feature, filters, measure, morphology, segmentation, util

TILE, MARGIN = 2048, 64


def start() -> None:
    """Loads the lazy modules before the clock starts."""
    cv2.setNumThreads(1)
    _nuclei(np.zeros((16, 16, 3), np.uint8), 0.7)


def read(slide: Path, side: int, corner: tuple[int, int]) -> np.ndarray:
    """The tile at (x, y) with its margins."""
    origin, size = (corner[0] - MARGIN, corner[1] - MARGIN), (side + 2 * MARGIN,) * 2
    return np.asarray(openslide.OpenSlide(slide).read_region(origin, 0, size))[..., :3].copy()


def _nuclei(pixels: np.ndarray, threshold: float) -> np.ndarray:
    """The steps of the built-in detector, at 0.5 micrometres a pixel."""
    stain = color.hed_from_rgb[:, :1] * -np.log(1e-6)
    density = color.separate_stains(util.img_as_float32(pixels), stain)[..., 0].astype(np.float32)
    mask = (filters.gaussian(density, sigma=1) > threshold).view(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, morphology.disk(2))
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    peaks = feature.peak_local_max(depth, min_distance=5, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[*peaks.T] = np.arange(1, len(peaks) + 1)
    labels = segmentation.watershed(-depth, markers, mask=mask)
    return labels * (np.bincount(labels.ravel()) >= 32)[labels]


def cells(slide: Path, threshold: float, corner: tuple[int, int]) -> dict[str, Any]:
    """The columns of the nuclei that are centred in the tile."""
    pixels = read(slide, TILE, corner)
    labels, origin = _nuclei(pixels, threshold), np.subtract(corner, MARGIN)
    shape = "label", "centroid", "area", "axis_major_length", "axis_minor_length", "eccentricity"
    table = measure.regionprops_table(labels, pixels, (*shape, "intensity_mean"))
    centres = np.stack([table["centroid-0"], table["centroid-1"]]) - MARGIN
    is_own = ((centres >= 0) & (centres < TILE)).all(axis=0)
    table = {name: column[is_own] for name, column in table.items()}
    table["x"], table["y"] = (
        table.pop("centroid-1") + origin[0],
        table.pop("centroid-0") + origin[1],
    )
    boxes, outlines = ndimage.find_objects(labels), []
    for label in table["label"]:
        rows, columns = box = boxes[label - 1]
        mask = (labels[box] == label).view(np.uint8)
        rings, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        points = max(rings, key=len)[:, 0] + origin + (columns.start, rows.start)
        outlines.append(shapely.Polygon(points))
    return table | {"geometry": shapely.to_wkb(outlines)}


def geojson(columns: dict[str, list[Any]]) -> str:
    """The features of some cells, from their columns with the outlines as WKB."""
    outlines = shapely.to_geojson(shapely.from_wkb(columns.pop("geometry")))
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    notes = (json.dumps({"objectType": "detection", "measurements": row}) for row in rows)
    pattern = '{{"type":"Feature","geometry":{},"properties":{}}}'
    return ",\n".join(map(pattern.format, outlines, notes))


def means(labels: Path, markers: Path, corner: tuple[int, int]) -> dict[str, np.ndarray]:
    box = ..., slice(corner[1], corner[1] + TILE), slice(corner[0], corner[0] + TILE)
    seen, pixels = (tifffile.imread(it, selection=box, maxworkers=1) for it in (labels, markers))
    properties = "label", "centroid", "area", "intensity_mean"
    return measure.regionprops_table(seen, np.moveaxis(pixels, 0, -1), properties)


def deflated(classes: np.ndarray) -> bytes:
    return bytes(imagecodecs.deflate_encode(np.ascontiguousarray(classes)))
