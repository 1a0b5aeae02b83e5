"""One threshold for a whole image.

Pixels are counted on the GPU. The choice among the bins is left to the host where it is quick.
"""

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from skimage.filters import thresholding

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host, upload
from cucim._gpu.dispatch import dispatch, on_either_side
from cucim._gpu.dtypes import FLOAT64, intensity_range, reference_float_type
from cucim._gpu.pointwise import Operations, contiguous, count_values, extremes, mean
from cucim._gpu.rehearsal import compiled_together
from cucim.skimage.exposure._histogram import host_histogram

from ._partitions import best_partition

_OPERATIONS = Operations(__file__, "thresholds.cu", exact=True)
_THREADS = _OPERATIONS.source.constant("kPointwiseThreads")
_CRITERIA = {"threshold_otsu": "Otsu", "threshold_isodata": "Isodata"}
_MOST_LI_STEPS = 10_000


def _by_histogram(name: str, image: Array | None, nbins: int, hist: Any, **options: Any) -> Array:
    """scikit-image's choice, on the GPU if the image or the histogram is."""
    select = getattr(thresholding, name)
    parts = hist if isinstance(hist, tuple | list) else [hist]
    if not any(map(is_on_gpu, [image, *parts])):
        return select(image, nbins=nbins, hist=hist, **options)
    if hist is None:
        image = to_gpu(image)
        if name in _CRITERIA and image.dtype.char in "bBhH" and not options.get("return_all"):
            answer = _choose_split(image, _CRITERIA[name])
            if answer.get()[1]:
                return answer[0]
        if not (hist := _histogram_unless_blank(image, nbins)):  # each method has its own answer
            sample = image[(slice(1),) * image.ndim].get().ravel()
            return upload(select(sample, nbins=nbins, **options))
        if name == "threshold_multiotsu":
            hist = hist[0] / hist[0].sum(), hist[1]
            if np.count_nonzero(hist[0]) > options["classes"] > 1:
                return upload(hist[1][best_partition(hist[0], options["classes"] - 1)])
    return upload(select(hist=to_host(hist), **options))


@compiled_together
def _choose_split(image: Array, criterion: str) -> Array:
    """The threshold, and whether there is one."""
    values = 256**image.itemsize
    counts = count_values(image, intensity_range(image.dtype)[0], values)
    sizes, answer = cp.ndarray(2 * values, np.float32), cp.ndarray(2, np.int64)
    choose = _OPERATIONS.source.kernel("choose_split", image.dtype, criterion)
    choose(1, _THREADS, counts, sizes, answer)
    return answer


def _histogram_unless_blank(image: Array, nbins: int) -> tuple[np.ndarray, np.ndarray] | None:
    """None for an image of one value, whose type may have too few values for `nbins` bins."""
    try:
        counts, centers = host_histogram(image, nbins)
    except ValueError:
        if image.size and not operator.eq(*extremes(image).tolist()):
            raise
        return None
    return (counts, centers) if np.count_nonzero(counts) > 1 else None


def _warn_if_colour(image: Array | None) -> None:
    shape: tuple[int, ...] = to_gpu(image).shape if is_on_gpu(image) else ()
    if len(shape) > 2 and shape[-1] in (3, 4):
        warnings.warn(f"thresholds are for grey images; {shape} looks like RGB", stacklevel=3)


@on_either_side
def threshold_otsu(image: Array | None = None, nbins: int = 256, *, hist: Any = None) -> Array:
    """The threshold that sets the two classes' means farthest apart, by Otsu's criterion.

    Here and in the other methods, `hist` (counts, or counts and centres) may replace the image.
    """
    _warn_if_colour(image)
    return _by_histogram("threshold_otsu", image, nbins, hist)


@on_either_side
def threshold_multiotsu(
    image: Array | None = None, classes: int = 3, nbins: int = 256, *, hist: Any = None
) -> Array:
    """The thresholds that part the image into `classes`, by Otsu's criterion."""
    _warn_if_colour(image)
    return _by_histogram("threshold_multiotsu", image, nbins, hist, classes=classes)


@on_either_side
def threshold_yen(image: Array | None = None, nbins: int = 256, *, hist: Any = None) -> Array:
    """The threshold of greatest entropic correlation, by Yen's method."""
    return _by_histogram("threshold_yen", image, nbins, hist)


@on_either_side
def threshold_isodata(
    image: Array | None = None, nbins: int = 256, return_all: bool = False, *, hist: Any = None
) -> Array:
    """The lowest threshold, or all of them, that lies midway between its two classes' means."""
    return _by_histogram("threshold_isodata", image, nbins, hist, return_all=return_all)


@on_either_side
def threshold_minimum(
    image: Array | None = None, nbins: int = 256, max_num_iter: int = 10000, *, hist: Any = None
) -> Array:
    """The valley of the histogram, once that is smoothed until two peaks are left."""
    return _by_histogram("threshold_minimum", image, nbins, hist, max_num_iter=max_num_iter)


@dispatch("image", keeps_double=True)
def threshold_mean(image: Array) -> Array:
    """The mean intensity."""
    return mean(image, image.dtype if image.dtype.kind == "f" else FLOAT64)


def _triangle_on_host(image: np.ndarray, **options: Any) -> Any:
    is_blank = image.size and (image == image.flat[0]).all()
    return image.flat[0] if is_blank else thresholding.threshold_triangle(image, **options)


@dispatch("image", host=_triangle_on_host, keeps_double=True)
def threshold_triangle(image: Array, nbins: int = 256) -> Array:
    """The bin farthest below the line from the histogram's peak to the end of its longer tail."""
    if not (histogram := _histogram_unless_blank(image, nbins)):
        return image[(0,) * image.ndim].copy()
    counts, centers = histogram
    peak = counts.argmax()
    tail = slice(None, peak, -1) if 2 * peak < len(counts) - 1 else slice(peak)
    depths = counts[tail] * -len(counts[tail])
    depths += np.arange(0, len(depths) * counts[peak], counts[peak])
    return upload(centers[tail][depths.argmax()])


@dispatch("image", keeps_double=True)
def threshold_li(
    image: Array,
    *,
    tolerance: float | None = None,
    initial_guess: float | Callable[[Array], Any] | None = None,
    iter_callback: Callable[[Any], object] | None = None,
) -> Array:
    """The threshold of least cross-entropy, by Li's iteration. Only finite values count.

    It starts from the mean or from `initial_guess`, a value or a function of the values less
    their minimum, and ends when a step is within `tolerance`.
    """
    is_float = image.dtype.kind == "f"
    values = contiguous(image).reshape(-1)
    if is_float and values.size and not np.isfinite(extremes(values).get()).all():
        values = values[cp.isfinite(values)]
    if values.size == 0:
        infinities = cp.unique(image[~cp.isnan(image)])
        return infinities[0] if infinities.size == 1 else upload(0.0 if infinities.size else np.nan)
    least, greatest = extremes(values).tolist()
    if least == greatest:
        return values[0].copy()
    real = reference_float_type(image.dtype)
    if not tolerance:
        tolerance = _least_gap(values, least) / 2 if is_float else 0.5

    def class_sums(threshold: float) -> list[float]:
        split = _OPERATIONS("SplitAt", real, fields=(np.array([least, threshold], real),))
        return split.reduce(values, combine="Sum", dtype=FLOAT64, count=4).tolist()

    if initial_guess is None:
        threshold = class_sums(math.inf)[1] / values.size
    elif callable(initial_guess):
        threshold = float(initial_guess(values - least))
    elif not np.isscalar(initial_guess):
        raise TypeError("initial_guess must be a number or a function")
    elif least < initial_guess < greatest:
        threshold = float(initial_guess - least if is_float else int(initial_guess - least))
    else:
        raise ValueError(f"initial_guess must lie between {least} and {greatest}")

    report, previous = iter_callback or (lambda _: None), -2 * tolerance
    report(threshold + least)
    for _ in range(_MOST_LI_STEPS):
        if abs(threshold - previous) <= tolerance:
            break
        low_count, low_sum, high_count, high_sum = class_sums(threshold)
        if low_sum == 0 or high_count == 0:
            break
        low, high = low_sum / low_count, high_sum / high_count
        previous, threshold = threshold, (high - low) / math.log(high / low)
        report(threshold + least)
    return upload(threshold + least, image.dtype if is_float else FLOAT64)


def _least_gap(values: Array, origin: float) -> float:
    ordered, gap = cp.sort(values), _OPERATIONS("Gap", values.dtype, fields=(origin,))
    return gap.reduce(ordered[1:], ordered[:-1], combine="Extremes", dtype=FLOAT64).item()


@dispatch("image")
def try_all_threshold(
    image: Array, figsize: tuple[float, float] = (8, 5), verbose: bool = True
) -> tuple[Any, Any]:
    """A Matplotlib figure and its axes, showing the image under each global threshold."""
    from matplotlib import pyplot

    figure, grid = pyplot.subplots(4, 2, figsize=figsize, sharex=True, sharey=True)
    original, *panels = axes = grid.ravel()
    original.set_title("Original")
    original.imshow(image.get(), cmap="gray")
    for panel, method in zip(panels, _ALL_METHODS, strict=True):
        panel.set_title(method.__name__.removeprefix("threshold_").title())
        try:
            panel.imshow((image > method(image)).get(), cmap="gray")
        except (IndexError, RuntimeError, ValueError) as error:
            panel.text(0.5, 0.5, type(error).__name__, ha="center", transform=panel.transAxes)
        if verbose:
            print(f"cucim.skimage.filters.{method.__name__}")
    for panel in axes:
        panel.axis("off")
    figure.tight_layout()
    return figure, axes


_ALL_METHODS: tuple[Callable[..., Array], ...] = (
    threshold_isodata,
    threshold_li,
    threshold_mean,
    threshold_minimum,
    threshold_otsu,
    threshold_triangle,
    threshold_yen,
)
