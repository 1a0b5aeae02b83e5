import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cucim._gpu import order_filter
from cucim._gpu.arrays import Array, deliver
from cucim._gpu.dispatch import dispatch, on_either_side, scikit_image_twin
from cucim._gpu.lattice import Footprint, neighbours
from cucim._gpu.rank import Statistic, has_histogram, rank_filter
from cucim.skimage._shared.footprints import with_arrays

from . import rank


def _on_host(image: np.ndarray, **options: Any) -> np.ndarray:
    return scikit_image_twin(median)(image, **options)


@on_either_side
def median(
    image: Array,
    footprint: Array | None = None,
    out: Array | DTypeLike | None = None,
    mode: str = "nearest",
    cval: float = 0.0,
    behavior: str = "ndimage",
    *,
    algorithm: str = "auto",
    algorithm_kwargs: dict[str, Any] = {},  # noqa: B006
) -> Array:
    """The median under the footprint, by default a box of side 3.

    `footprint` may be a tuple that gives the shape of a box, and `out` the type of the result.
    `behavior="rank"` gives `rank.median`. `algorithm` may ask for a sliding "histogram" (for
    uint8) or for "sorting"; the result is the same. `algorithm_kwargs` has no effect.
    """
    dtype = out if isinstance(out, np.dtype | type | str) else None
    options = with_arrays(footprint, image), out if dtype is None else None, mode, cval, behavior
    result = _median(image, *options, algorithm)
    return result if dtype is None else result.astype(dtype, copy=False)


@dispatch("image", host=_on_host, gpu_only=("algorithm",))
def _median(
    image: Array,
    footprint: Array | None,
    out: Array | None,
    mode: str,
    cval: float,
    behavior: str,
    algorithm: str,
) -> Array:
    if algorithm not in ("auto", "histogram", "sorting"):
        raise ValueError(f"algorithm must be 'auto', 'histogram' or 'sorting', not {algorithm!r}")
    if behavior == "rank":
        if mode != "nearest" or cval != 0:
            warnings.warn("behavior='rank' ignores mode and cval", stacklevel=4)
        return rank.median(image, footprint, out)
    window = neighbours(image.ndim, image.ndim) if footprint is None else Footprint.of(footprint)
    if window.ndim != image.ndim:
        raise RuntimeError(f"the footprint has {window.ndim} axes, and the image {image.ndim}")
    if not window.population:
        raise RuntimeError("the footprint is empty")
    if image.dtype.kind == "c":
        raise TypeError("complex numbers have no median")
    samples = image.view(np.uint8) if image.dtype == bool else image
    cval = cval if mode in ("constant", "grid-constant") else 0
    histogram = {"histogram": has_histogram(samples, window), "sorting": False}.get(algorithm)
    if not histogram and order_filter.has_network(samples, window):
        result = order_filter.network_median(samples, window, mode, cval)
    else:
        statistic, dtype = Statistic("Median"), samples.dtype
        result = rank_filter(
            samples, window, statistic, dtype, mode=mode, cval=cval, histogram=histogram
        )
    return deliver(result.view(bool) if image.dtype == bool else result, out)
