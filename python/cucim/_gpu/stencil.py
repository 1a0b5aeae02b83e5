"""The stencil family: one or several small filters in one pass."""

import functools
import math

import numpy as np

from .arrays import Array, cp
from .correlate import correlate
from .dtypes import float_type
from .geometry import aligned_run, border
from .launch import Kernel, Source, ceil_div, struct, template
from .pointwise import contiguous, to_real

_SOURCE = Source(__file__, "stencil.cu")
_MOST_SMALL_WEIGHTS = 27
_THREADS = _SOURCE.constant("kStencilThreads")


class Stencil:
    """Filters of one shape, applied to an image on scikit-image's float scale.

    One filter gives its response; several give the length of the vector of theirs, times `scale`.
    """

    def __init__(self, filters: list[np.ndarray], scale: float = 1) -> None:
        self._filters, self._scale = np.array(filters, np.float64), scale
        first = filters[0]
        self._is_small = first.ndim <= 3 and first.size <= _MOST_SMALL_WEIGHTS and len(filters) <= 3
        self._used = [sum(1 << int(i) for i in np.flatnonzero(weights)) for weights in filters]
        self._plan = functools.lru_cache(maxsize=64)(self._plan_one_pass)

    def __call__(self, image: Array, mode: str = "reflect", cval: float = 0) -> Array:
        dtype = float_type(image.dtype)
        if self._is_small and max(math.prod(image.shape[:-1]), image.shape[-1]) < 2**29:
            image, out = contiguous(image), cp.ndarray(image.shape, dtype)
            layout = image.shape, aligned_run(image, dtype.itemsize)
            kernel, blocks, stencil = self._plan(*layout, image.dtype, dtype, mode, float(cval))
            kernel(blocks, _THREADS, image, out, stencil)
            return out
        if image.dtype.kind != "f":
            image = to_real(dtype, True).map(image, dtype=dtype)
        responses = (correlate(image, weights, mode, cval, dtype) for weights in self._filters)
        if len(self._filters) == 1:
            return next(responses)
        return cp.sqrt(sum(response * response for response in responses)) * self._scale

    def _plan_one_pass(
        self,
        shape: tuple[int, ...],
        run: int,
        stored: np.dtype,
        real: np.dtype,
        mode: str,
        cval: float,
    ) -> tuple[Kernel, int, np.ndarray]:
        has_constant = border(mode) == border("constant")
        extent = (1, 1, *self._filters.shape[1:])[-3:]
        rows = 8 if run == 1 else 4
        name = template("SmallStencil", stored, real, *extent, rows, run, has_constant, *self._used)
        depth, height, width = volume = (1, 1, *shape)[-3:]
        reals = self._filters.astype(real), np.array((cval, self._scale), real)
        return (
            _SOURCE.kernel("correlate_small", stored, real, name),
            ceil_div(depth * ceil_div(height, rows) * width // run, _THREADS),
            struct(*reals, np.array((*volume, border(mode)), np.int32)),
        )
