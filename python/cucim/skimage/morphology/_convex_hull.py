import warnings

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.lattice import as_bool, as_rows, share
from cucim._gpu.launch import Source, struct
from cucim.skimage.measure import label

_SOURCE = Source(__file__, "../_shared/convex_hull.cuh", exact=True)
_FAR = 2**31 - 1
_HALF_THE_FINEST_STEP = 1 / 8  # edges between half pixels have cross products in quarters


@dispatch(
    "image", gpu_only=("omit_empty_coords_check", "float64_computation", "cpu_fallback_threshold")
)
def convex_hull_image(
    image: Array,
    offset_coordinates: bool = True,
    tolerance: float = 1e-10,
    include_borders: bool = True,
    *,
    omit_empty_coords_check: bool = False,
    float64_computation: bool = True,
    cpu_fallback_threshold: int | None = None,
) -> Array:
    """The pixels in the smallest convex shape around the foreground.

    With `offset_coordinates` that shape holds the midpoints of the pixels' sides. Its outline
    counts if `include_borders` in 2-D, and within `tolerance` otherwise. The keyword-only
    arguments have no effect.
    """
    points = _row_ends(as_rows(as_bool(image)))
    if len(points) == 0:
        warnings.warn("the image has no foreground, so its hull is empty", stacklevel=3)
        return cp.zeros(image.shape, bool)
    if image.ndim < 2:
        raise ValueError("a convex hull needs an image with at least 2 axes")
    try:
        if offset_coordinates:
            if image.ndim > 2:
                points = points[ConvexHull(points).vertices]
            sides = np.concatenate([np.eye(image.ndim), -np.eye(image.ndim)]) / 2
            points = (points[:, None] + sides).reshape(-1, image.ndim)
        hull = ConvexHull(np.unique(points, axis=0))
    except QhullError as error:
        warnings.warn(f"the foreground is flat, so its hull is empty: {error}", stacklevel=3)
        return cp.zeros(image.shape, bool)
    if image.ndim > 2:
        return _filled(image.shape, hull.equations, tolerance)
    slack = _HALF_THE_FINEST_STEP if include_borders else -_HALF_THE_FINEST_STEP
    return _filled(image.shape, _exact_edges(hull.points[hull.vertices]), slack)


def _row_ends(image: Array) -> np.ndarray:
    """The first and last pixel of each row: only they can be corners of the hull."""
    ends = cp.empty((*image.shape[:-1], 2), np.int64)
    rows = ends.size // 2
    share(_SOURCE.kernel("row_ends"), rows, image, rows, image.shape[-1], ends)
    columns = ends.get()
    points = np.argwhere(columns >= 0)
    points[:, -1] = columns[columns >= 0]
    return points


def _exact_edges(corners: np.ndarray) -> np.ndarray:
    """A polygon's edges as equations; the normals keep their length, so nothing is rounded."""
    normals = (np.roll(corners, -1, axis=0) - corners)[:, ::-1] * (1, -1)
    return np.column_stack([normals, -(normals * corners).sum(axis=1)])


def _filled(shape: tuple[int, ...], facets: np.ndarray, slack: float) -> Array:
    out, spans = cp.empty(shape, bool), cp.empty((*shape[:-1], 2), np.int64)
    table = cp.asarray(np.ascontiguousarray(facets, float))
    arguments = table, len(facets), float(slack), coordinates(shape[:-1]), shape[-1], spans
    share(_SOURCE.kernel("cut_rows", len(shape) - 1), spans.size // 2, *arguments)
    share(_SOURCE.kernel("fill_rows"), out.size, spans, out.size, shape[-1], out)
    return out


@dispatch("image", gpu_only=("float64_computation", "cpu_fallback_threshold"))
def convex_hull_object(
    image: Array,
    *,
    connectivity: int = 2,
    float64_computation: bool = False,
    cpu_fallback_threshold: int | None = None,
) -> Array:
    """The union of the convex hulls of a flat image's objects, all found at once.

    `float64_computation` and `cpu_fallback_threshold` have no effect.
    """
    if image.ndim != 2:
        raise ValueError(f"the image must have 2 axes, not {image.ndim}")
    if max(image.shape) > _FAR // 2:
        raise ValueError(f"the image's sides may be up to {_FAR // 2} pixels long")
    labels, count = label(image, return_num=True, connectivity=connectivity)
    out, width = cp.zeros(image.shape, bool), image.shape[1]
    if count == 0:
        return out
    labelled = labels, labels.size, width
    tops, bottoms = cp.full(count, _FAR, np.int32), cp.zeros(count, np.int32)
    share(_SOURCE.kernel("bound_objects", labels.dtype), labels.size, *labelled, tops, bottoms)
    starts = cp.zeros(count + 1, np.int64)
    starts[1:] = cp.cumsum(2 * (bottoms - tops) + 3, dtype=np.int64)
    edges = cp.full((int(starts[count]), 2), _FAR, np.int32)
    outlines = struct(tops, starts, edges)
    share(_SOURCE.kernel("trace_outlines", labels.dtype), labels.size, *labelled, outlines)
    share(_SOURCE.kernel("tighten_outlines"), 2 * count, outlines, count, cp.empty_like(edges))
    _SOURCE.kernel("fill_outlines")(count, (32, 8), outlines, width, out)
    return out
