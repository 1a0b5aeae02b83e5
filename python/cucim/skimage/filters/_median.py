import warnings
from typing import Any

import numpy as np

from cucim._gpu import order_filter
from cucim._gpu.arrays import Array, deliver
from cucim._gpu.dispatch import dispatch
from cucim._gpu.lattice import Footprint, neighbours
from cucim._gpu.rank import Statistic, has_histogram, rank_filter

from . import rank


@dispatch("image", gpu_only=("algorithm", "algorithm_kwargs"))
def median(
    image: Array,
    footprint: Array | None = None,
    out: Array | None = None,
    mode: str = "nearest",
    cval: float = 0.0,
    behavior: str = "ndimage",
    *,
    algorithm: str = "auto",
    algorithm_kwargs: dict[str, Any] = {},  # noqa: B006
) -> Array:
    """The median under the footprint, by default a box of side 3.

    `behavior="rank"` gives `rank.median`. `algorithm` may ask for a sliding "histogram" (for
    uint8) or for "sorting"; the result is the same. `algorithm_kwargs` has no effect.
    """
    if algorithm not in ("auto", "histogram", "sorting"):
        raise ValueError(f"algorithm must be 'auto', 'histogram' or 'sorting', not {algorithm!r}")
    if behavior == "rank":
        if mode != "nearest" or cval != 0:
            warnings.warn("behavior='rank' ignores mode and cval", stacklevel=3)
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
    histogram = algorithm != "sorting" and has_histogram(samples, window)
    if not (histogram and algorithm == "histogram") and order_filter.has_network(samples, window):
        result = order_filter.network_median(samples, window, mode, cval)
    else:
        statistic, dtype = Statistic("Median"), samples.dtype
        result = rank_filter(
            samples, window, statistic, dtype, mode=mode, cval=cval, histogram=histogram
        )
    return deliver(result.view(bool) if image.dtype == bool else result, out)
