"""Filters that work on the Fourier transform."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cucim._gpu.arrays import Array, array_module, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch, on_either_side
from cucim._gpu.dtypes import float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.pointwise import Operations, Places, contiguous
from cucim.skimage._shared.checks import require_2d
from cucim.skimage._shared.fourier import pairs

_OPERATIONS = Operations(__file__, "kernels.cu")

Response = Callable[..., Array]


@dispatch("image")
def butterworth(
    image: Array,
    cutoff_frequency_ratio: float = 0.005,
    high_pass: bool = True,
    order: float = 2.0,
    channel_axis: int | None = None,
    *,
    squared_butterworth: bool = True,
    npad: int = 0,
) -> Array:
    """Keep the frequencies above, or below, a share of the sampling frequency.

    `npad` first extends every side by that many copies of the edge.
    """
    if npad < 0:
        raise ValueError("npad must not be negative")
    if not 0 <= cutoff_frequency_ratio <= 0.5:
        raise ValueError("cutoff_frequency_ratio must be between 0 and 0.5")
    skipped = None if channel_axis is None else normalize_axis_index(channel_axis, image.ndim)
    axes = [axis for axis in range(image.ndim) if axis != skipped]
    margins = [npad if axis in axes else 0 for axis in range(image.ndim)]
    padded = image.astype(float_type(image.dtype), copy=False)
    if npad:
        padded = cp.pad(padded, [(margin, margin) for margin in margins], mode="edge")
    is_real = image.dtype.kind != "c"
    spectrum = (cp.fft.rfftn if is_real else cp.fft.fftn)(padded, axes=axes)
    steps = np.divide(1 / np.array(padded.shape), cutoff_frequency_ratio)
    steps[[axis == skipped for axis in range(image.ndim)]] = 0
    spectrum, real = contiguous(spectrum), spectrum.real.dtype
    geometry = coordinates(spectrum.shape), coordinates(padded.shape), steps
    fields = *geometry, real.type(order), bool(high_pass), bool(squared_butterworth)
    gain = _OPERATIONS("Butterworth", real, image.ndim, fields=fields)
    gain.update(pairs(spectrum), Places(spectrum.shape))
    sizes = [padded.shape[axis] for axis in axes]
    filtered = (cp.fft.irfftn if is_real else cp.fft.ifftn)(spectrum, s=sizes, axes=axes)
    kept = zip(margins, image.shape, strict=True)
    return filtered[tuple(slice(margin, margin + size) for margin, size in kept)]


class LPIFilter2D:
    """A linear, position-invariant filter of 2-D images.

    `impulse_response(rows, columns, **filter_params)` gets coordinates that lie where the image
    does, on the GPU or the host.
    """

    def __init__(self, impulse_response: Response | None, **filter_params: Any) -> None:
        if not callable(impulse_response):
            raise ValueError("the impulse response must be a callable")
        self.impulse_response, self.filter_params = impulse_response, filter_params
        self._latest: tuple[object, Array] = None, None

    def __call__(self, data: Array) -> Array:
        """The magnitude of the filtered image."""
        return self._filter(data, lambda transfer: transfer, undoes_delay=False)

    def _filter(self, data: Array, shape: Callable[[Array], Array], undoes_delay: bool) -> Array:
        """Apply `shape(transfer function)`, padded so that nothing wraps around."""
        data = require_2d(to_gpu(data) if is_on_gpu(data) else np.asarray(data))
        real = float_type(data.dtype, on_gpu=is_on_gpu(data))
        xp, data = array_module(data), data.astype(real, copy=False)
        padded = [2 * size - 1 for size in data.shape]
        result = xp.fft.ifftn(
            xp.fft.fftn(data, padded, (0, 1)) * shape(self._transfer(data, padded))
        )
        result = xp.fft.ifftshift(result) if undoes_delay else result
        return abs(
            result[tuple(slice((size - 1) // 2, (3 * size - 1) // 2) for size in data.shape)]
        )

    def _transfer(self, data: Array, padded: list[int]) -> Array:
        xp, key = array_module(data), (data.shape, data.dtype, str(data.device))
        if self._latest[0] != key:
            axes = (
                xp.arange(size | 1, dtype=data.real.dtype) - (size - 1) // 2 for size in data.shape
            )
            rows, columns = xp.meshgrid(*axes, indexing="ij")
            response = self.impulse_response(rows.ravel(), columns.ravel(), **self.filter_params)
            self._latest = (
                key,
                xp.fft.fftn(xp.asarray(response).reshape(rows.shape), padded, (0, 1)),
            )
        return self._latest[1]


@on_either_side
def filter_forward(
    data: Array,
    impulse_response: Response | None = None,
    filter_params: dict[str, Any] | None = None,
    predefined_filter: LPIFilter2D | None = None,
) -> Array:
    """Apply an `LPIFilter2D`, given ready-made or by its impulse response."""
    return (predefined_filter or LPIFilter2D(impulse_response, **filter_params or {}))(data)


@on_either_side
def filter_inverse(
    data: Array,
    impulse_response: Response | None = None,
    filter_params: dict[str, Any] | None = None,
    max_gain: float = 2,
    predefined_filter: LPIFilter2D | None = None,
) -> Array:
    """Undo an `LPIFilter2D`, amplifying no frequency more than `max_gain` times."""

    def inverse(transfer: Array) -> Array:
        xp, strength = array_module(transfer), abs(transfer)
        strength = xp.maximum(strength, np.finfo(strength.dtype).tiny)
        return transfer.conj() / strength * xp.minimum(1 / strength, max_gain)

    blur = predefined_filter or LPIFilter2D(impulse_response, **filter_params or {})
    return blur._filter(data, inverse, undoes_delay=True)


@on_either_side
def wiener(
    data: Array,
    impulse_response: Response | None = None,
    filter_params: dict[str, Any] | None = None,
    K: Any = 0.25,
    predefined_filter: LPIFilter2D | None = None,
) -> Array:
    """Undo an `LPIFilter2D` with the least squared error, if noise has `K` times the power."""

    def inverse(transfer: Array) -> Array:
        ratio = K if np.isscalar(K) else to_gpu(K) if is_on_gpu(transfer) else to_host(K)
        return transfer.conj() / (abs(transfer) ** 2 + ratio)

    blur = predefined_filter or LPIFilter2D(impulse_response, **filter_params or {})
    return blur._filter(data, inverse, undoes_delay=True)
