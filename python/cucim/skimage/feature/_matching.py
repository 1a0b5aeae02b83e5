"""Finding a template in an image, and pairing descriptors."""

from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, upload
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.pointwise import Operations, Places, cast, contiguous
from cucim._gpu.separable import correlate_separable
from cucim.skimage._shared.fourier import Convolver, window

_OPERATIONS = Operations(__file__, "matching.cu", exact=True)
_METRICS = (
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "euclidean",
    "hamming",
    "jaccard",
    "minkowski",
    "sqeuclidean",
)


@dispatch("image", "template")
def match_template(
    image: Array,
    template: Array,
    pad_input: bool = False,
    mode: str = "constant",
    constant_values: Any = 0,
) -> Array:
    """The normalised correlation with `template` at each place of its first corner.

    With `pad_input` the result has the image's shape, and places are those of its centre.
    """
    if image.ndim not in (2, 3) or template.ndim != image.ndim or template.size == 0:
        raise ValueError("the image and the template must both be 2-D or both 3-D, and not empty")
    if np.less(image.shape, template.shape).any():
        raise ValueError(f"a template of {template.shape} does not fit an image of {image.shape}")
    # A window's variance is a small difference of large sums, which single precision loses.
    real, image, template = (
        float_type(image.dtype),
        cast(image, float),
        template.get().astype(float),
    )
    if pad_input:
        margins = [(size // 2, (size - 1) // 2) for size in template.shape]
        options = {"constant_values": constant_values} if mode == "constant" else {}
        image = cp.pad(image, margins, mode, **options)
    spans, template = np.array(template.shape), template - template.mean()
    places, convolve = image.shape - spans + 1, Convolver(image.shape, template.shape)
    products = convolve(convolve.spectrum(image), convolve.spectrum(upload(np.flip(template))))
    boxes = [np.ones(span) for span in spans]
    sums = (
        correlate_separable(power, boxes, "nearest")[window(spans // 2, places)]
        for power in (image, image * image)
    )
    fields = float(template.size), float((template * template).sum()), float(np.finfo(real).eps)
    normalize = _OPERATIONS("NormalizedCorrelation", fields=fields)
    return normalize.map(products[window(spans - 1, places)], *sums, dtype=real)


@dispatch("descriptors1", "descriptors2")
def match_descriptors(
    descriptors1: Array,
    descriptors2: Array,
    metric: str | None = None,
    p: float = 2,
    max_distance: float = np.inf,
    cross_check: bool = True,
    max_ratio: float = 1.0,
) -> Array:
    """Pairs of row numbers: each descriptor of the first set, and its nearest in the second.

    `cross_check` keeps only mutual pairs, and `max_ratio` only those that much nearer than the
    second nearest. `metric` defaults to "hamming" for booleans and "euclidean" for the rest.
    """
    if descriptors1.ndim != 2 or descriptors1.shape[1:] != descriptors2.shape[1:]:
        raise ValueError("descriptors must be rows of one length")
    metric = metric or ("hamming" if descriptors1.dtype == bool else "euclidean")
    distances = _distances(descriptors1, descriptors2, metric, p)
    height, width = distances.shape
    if width == 0 or (height == 0 and cross_check):
        raise ValueError("there are no descriptors to choose from")
    nearest, best, runner_up = _nearest(distances, height, width, 1, width)
    rows, nearest = np.arange(height), nearest.astype(np.int64)
    is_match = best < max_distance if max_distance < np.inf else np.ones(height, bool)
    if cross_check:
        is_match &= _nearest(distances, width, 1, width, height)[0][nearest] == rows
    if max_ratio < 1:
        is_match &= best / np.where(runner_up == 0, np.finfo(float).eps, runner_up) < max_ratio
    return upload(np.column_stack([rows, nearest])[is_match])


def _nearest(distances: Array, lines: int, *walk: int) -> np.ndarray:
    search = _OPERATIONS("Nearest", fields=(distances, *walk))
    return search.map(Places((lines,)), dtype=float, channels=3, axis=0).get()


def _distances(first: Array, second: Array, metric: str, p: float) -> Array:
    if metric not in _METRICS:
        raise NotImplementedError(f"the GPU has the metrics {', '.join(_METRICS)}, not {metric!r}")
    if metric == "minkowski" and p <= 0:
        raise ValueError(f"p must be above 0, not {p}")
    if metric == "minkowski" and p == np.inf:
        metric = "chebyshev"
    if metric == "correlation" or first.dtype != second.dtype:
        first, second = cast(first, float), cast(second, float)
    if metric == "correlation":
        first, second = (rows - rows.mean(axis=1, keepdims=True) for rows in (first, second))
        metric = "cosine"
    out = cp.empty((len(first), len(second)), float)
    kernel = _OPERATIONS.source.kernel("measure_distances", first.dtype, f"Metric::{metric}")
    layout = coordinates(out.shape), first.shape[1]
    kernel.over(out.size, contiguous(first), contiguous(second.T), out, *layout, float(p))
    return out
