"""Spectra as inputs of pointwise operations, and convolution by way of them."""

from collections.abc import Sequence

import numpy as np
from scipy.fft import next_fast_len

from cucim._gpu.arrays import Array, cp
from cucim._gpu.pointwise import Channels, contiguous


def pairs(array: Array) -> Channels:
    """A complex array as an input of `Complex` pixels. It is a view if the array is contiguous."""
    real = np.finfo(array.dtype).dtype
    return Channels(contiguous(array).reshape(-1).view(real).reshape(*array.shape, 2))


def from_pairs(array: Array) -> Array:
    """The complex array that an operation has given as two channels."""
    return array.view(np.promote_types(array.dtype, np.complex64)).reshape(array.shape[:-1])


class Convolver:
    """Full convolutions of real arrays of two shapes. A spectrum can serve many of them."""

    def __init__(self, first: Sequence[int], second: Sequence[int]) -> None:
        full = [a + b - 1 for a, b in zip(first, second, strict=True)]
        self._padded = [next_fast_len(size, real=True) for size in full]
        self._axes, self._kept = tuple(range(len(full))), tuple(map(slice, full))

    def spectrum(self, array: Array) -> Array:
        return cp.fft.rfftn(array, self._padded, self._axes)

    def __call__(self, first_spectrum: Array, second_spectrum: Array) -> Array:
        return cp.fft.irfftn(first_spectrum * second_spectrum, self._padded, self._axes)[self._kept]


def window(start: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    """The index of the part of an array that has this first corner and shape."""
    return tuple(slice(first, first + size) for first, size in zip(start, shape, strict=True))
