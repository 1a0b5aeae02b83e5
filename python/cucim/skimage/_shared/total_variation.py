"""Chambolle's iteration for total variation, which both denoising and optical flow use."""

import itertools
import math

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.geometry import aligned_run, coordinates
from cucim._gpu.iterate import until_stable
from cucim._gpu.launch import Source, ceil_div, struct
from cucim._gpu.pointwise import contiguous

_SOURCE = Source(__file__, "total_variation.cu")
_THREADS = _SOURCE.constant("kPointwiseThreads")
_PIXELS_PER_THREAD = _SOURCE.constant("kPixelsPerThread")


class Variation:
    """The problem of one float image. A dual field has a plane for each axis; None is zeros."""

    def __init__(self, image: Array, weight: float) -> None:
        self._image = image = contiguous(image)
        strides = [math.prod(image.shape[axis + 1 :]) for axis in range(image.ndim)]
        layout = coordinates((*image.shape, *strides, image.size))
        self._fields = struct(image, layout, image.dtype.type(weight))
        self._blocks = ceil_div(image.size, _THREADS * _PIXELS_PER_THREAD)
        self._step, self._estimate, self._judge = _SOURCE.kernels(
            ("step_variation", image.dtype, image.ndim, aligned_run(image, image.itemsize)),
            ("estimate_variation", image.dtype, image.ndim),
            ("judge_variation", np.float64),
        )

    def step(self, field: Array | None, guide: Array | None) -> Array:
        """The field after a step along the gradient of `estimate(guide)`."""
        moved = self._new_field()
        self._step(self._blocks, _THREADS, self._fields, field, guide, moved, None, None)
        return moved

    def estimate(self, field: Array | None, out: Array | None = None) -> Array:
        out = cp.ndarray(self._image.shape, self._image.dtype) if out is None else out
        self._estimate.over(out.size, self._fields, field, out)
        return out

    def solve(self, tolerance: float, most_steps: int) -> Array:
        """The estimate whose energy differs from the last by under `tolerance` of the first."""
        buffers, numbers = (self._new_field(), self._new_field()), itertools.count()
        progress, energies = cp.zeros(4, np.int64), cp.ndarray(self._blocks, np.float64)

        def field_after(steps: int) -> Array | None:
            return buffers[steps % 2] if steps > 0 else None

        def step(goes_on: Array) -> None:
            number = next(numbers)
            fields = field_after(number), field_after(number), field_after(number + 1)
            self._step(self._blocks, _THREADS, self._fields, *fields, progress, energies)
            self._judge(1, _THREADS, energies, self._blocks, float(tolerance), progress, goes_on)

        until_stable(step, most_steps)
        _, _, steps, _ = progress.get().tolist()
        return self.estimate(field_after(steps - 1))

    def _new_field(self) -> Array:
        return cp.ndarray((self._image.ndim, *self._image.shape), self._image.dtype)
