import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, to_gpu, to_host
from cucim._gpu.blocks import reduce_blocks
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.levels import counted_range
from cucim._gpu.pointwise import Operations, Places, cast, contiguous, count_values, divide_by
from cucim._gpu.separable import correlate_separable
from cucim._gpu.warp import Map, warp
from cucim.skimage import color, filters, util

Reduction = Callable[..., Any]
_STATISTICS = {
    "mean": "Mean",
    "sum": "Sum",
    **dict.fromkeys(("max", "amax"), "Greatest"),
    **dict.fromkeys(("min", "amin"), "Least"),
}
_OPERATIONS = Operations(__file__, "summaries.cu")
_SCIPY_MODES = {"constant": "grid-constant", "wrap": "grid-wrap"}


@dispatch("image", keeps_double=True)
def block_reduce(
    image: Array,
    block_size: int | Sequence[int] = 2,
    func: Reduction = np.sum,
    cval: float = 0,
    func_kwargs: dict[str, Any] | None = None,
) -> Array:
    """`func(blocks, axis=...)` of each block, the last ones filled up with `cval`."""
    sizes = (
        list(map(operator.index, block_size))
        if isinstance(block_size, Sequence | np.ndarray)
        else [operator.index(block_size)] * image.ndim
    )
    if len(sizes) != image.ndim or min(sizes) < 1:
        raise ValueError(f"block_size needs one size from 1 up, or {image.ndim}, not {block_size}")
    statistic = _statistic_of(func)
    if statistic and not func_kwargs and image.dtype.kind != "c":
        return reduce_blocks(image, tuple(sizes), statistic, cval)
    padding = [(0, -length % size) for length, size in zip(image.shape, sizes, strict=True)]
    if np.any(padding):
        image = cp.pad(image, padding, constant_values=cval)
    blocks = util.view_as_blocks(image, tuple(sizes))
    options = {"axis": tuple(range(image.ndim, blocks.ndim)), **(func_kwargs or {})}
    if func in (np.mean, cp.mean) and np.dtype(options.get("dtype")).kind in "iu":
        # NumPy sums in that type, where CuPy would only convert the mean.
        return (cp.sum(blocks, **options) / math.prod(sizes)).astype(options["dtype"])
    return {np.sum: cp.sum, np.mean: cp.mean}.get(func, func)(blocks, **options)


def _statistic_of(function: Reduction) -> str | None:
    for name, statistic in _STATISTICS.items():
        if function is getattr(np, name) or function is getattr(cp, name):
            return statistic
    return None


@dispatch("image", keeps_double=True)
def shannon_entropy(image: Array, base: float = 2) -> float:
    """The entropy of the image's distinct values, by default in bits."""
    size, in_base = image.size, divide_by(math.log(base))
    surprise = _OPERATIONS("Surprise", fields=(float(size),))
    if size == 0 or image.dtype.kind == "c":
        terms = cp.unique(image, return_counts=True)[1]
    elif span := counted_range(image):
        terms = count_values(image, *span)
    else:
        ordered, terms = cp.sort(contiguous(image).reshape(-1)), Places((size,))
        fields = ordered, size, math.log(size) / size
        surprise = _OPERATIONS("SurpriseOfRun", image.dtype, fields=fields)
    return surprise.summarise(terms, terms=1, finish=in_base).item()


@dispatch("image", keeps_double=True)
def blur_effect(
    image: Array,
    h_size: int = 11,
    channel_axis: int | None = None,
    reduce_func: Reduction | None = max,
) -> Any:
    """From 0 (sharp) to 1: how much of the edges outlasts a box filter of `h_size` along each axis.

    `reduce_func` gets the list of the axes' values; with None, that list is the result.
    """
    if channel_axis is not None:
        image = color.rgb2gray(image, channel_axis=channel_axis)
    image = contiguous(util.img_as_float(image))
    inner = (slice(2, -1),) * image.ndim
    box = np.append(np.full(h_size, 1 / h_size), [0] * (1 - h_size % 2))
    sums = []
    for axis in range(image.ndim):
        taps = [box if other == axis else None for other in range(image.ndim)]
        blurred = correlate_separable(image, taps, "reflect", dtype=float_type(image.dtype))
        slopes = (filters.sobel(one, axis=axis)[inner] for one in (image, blurred))
        sums.append(
            _OPERATIONS("LastingEdges").reduce(*slopes, combine="Sum", dtype=float, count=2)
        )
    blurs = [float(np.divide(*one.get())) for one in sums]
    return blurs if reduce_func is None else reduce_func(blurs)


@dispatch("image", keeps_double=True)
def profile_line(
    image: Array,
    src: Sequence[float],
    dst: Sequence[float],
    linewidth: int = 1,
    order: int | None = None,
    mode: str = "reflect",
    cval: float = 0.0,
    *,
    reduce_func: Reduction | None = np.mean,
) -> Array:
    """The values of a flat image from `src` to `dst`, sampled with splines of `order`.

    `reduce_func` sums up the `linewidth` samples across the line; None keeps them all.
    """
    if image.ndim not in (2, 3):
        raise ValueError(f"the image must have 2 axes and perhaps channels, not {image.ndim} axes")
    order = int(image.dtype != bool) if order is None else order
    if not 0 <= order <= (0 if image.dtype == bool else 5):
        raise ValueError(f"an image of {image.dtype} cannot be sampled with order {order}")
    start, end = (np.asarray(to_host(point), float) for point in (src, dst))
    along = np.linspace(start, end, math.ceil(math.dist(start, end) + 1))
    angle = math.atan2(*(end - start))
    half = (linewidth - 1) * np.array([math.cos(angle), -math.sin(angle)]) / 2
    positions = np.linspace(along - half, along + half, linewidth)[::-1].T
    options: Any = {"order": order, "mode": _SCIPY_MODES.get(mode, mode), "cval": cval}
    mapping = Map.listed(cp.asarray(np.ascontiguousarray(positions)))
    samples = warp(image, mapping, positions.shape[1:], float, clip=False, to_unit=False, **options)
    if image.dtype.kind != "f":
        samples = cp.trunc(samples + 0.5 * cp.sign(samples))
    samples = cast(samples, image.dtype)
    if reduce_func is None:
        return samples
    try:
        return (cp.mean if reduce_func is np.mean else reduce_func)(samples, axis=1)
    except TypeError:  # it takes one line at a time
        lines = cp.moveaxis(samples, 1, -1)
        reduced = [to_gpu(reduce_func(line)) for line in lines.reshape(-1, linewidth)]
        return cp.stack(reduced).reshape(*lines.shape[:-1], *reduced[0].shape)
