"""Colour deconvolution, after Ruifrok and Johnston."""

import math

import numpy as np

from cucim._gpu.arrays import Array, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import FLOAT64
from cucim._gpu.pointwise import Operation
from cucim._gpu.precision import is_single

from ._constants import hed_from_rgb, rgb_from_hed
from ._steps import affine, convert, step

_LOG_OF_DARKEST = math.log(1e-6)


@dispatch("rgb", single_like="rgb")
def separate_stains(rgb: Array, conv_matrix: Array, *, channel_axis: int = -1) -> Array:
    """The amount of each stain, given a matrix such as `hed_from_rgb`."""
    matrix = np.asarray(to_host(conv_matrix), float)
    channels = 3, matrix.shape[1] if matrix.ndim > 1 else 0
    return convert(
        rgb, channel_axis, _separate, _key(matrix), channels=channels, dtype=_result_type()
    )


@dispatch("stains", single_like="stains")
def combine_stains(stains: Array, conv_matrix: Array, *, channel_axis: int = -1) -> Array:
    """RGB from amounts of stain, given a matrix such as `rgb_from_hed`."""
    matrix = np.asarray(to_host(conv_matrix), float)
    if matrix.shape != (3, 3):
        raise ValueError(f"the stain matrix must be 3 by 3, not {matrix.shape}")
    return convert(stains, channel_axis, _combine, _key(matrix), dtype=_result_type())


@dispatch("rgb", single_like="rgb")
def rgb2hed(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to amounts of haematoxylin, eosin and DAB."""
    return convert(rgb, channel_axis, _separate, _key(hed_from_rgb), dtype=_result_type())


@dispatch("hed", single_like="hed")
def hed2rgb(hed: Array, *, channel_axis: int = -1) -> Array:
    """Amounts of haematoxylin, eosin and DAB to RGB."""
    return convert(hed, channel_axis, _combine, _key(rgb_from_hed), dtype=_result_type())


def _result_type() -> np.dtype | None:
    """scikit-image gives float64 for any image, and cuCIM the image's own float type."""
    return None if is_single() else FLOAT64


def _key(matrix: np.ndarray) -> bytes:
    if len(matrix) != 3:
        raise ValueError(f"the stain matrix must have 3 rows, not {len(matrix)}")
    return matrix.T.tobytes()


def _separate(real: np.dtype, key: bytes) -> list[Operation]:
    matrix = np.frombuffer(key).reshape(-1, 3) / _LOG_OF_DARKEST
    return [step("LogOfLight"), affine(real, matrix), step("NotNegative")]


def _combine(real: np.dtype, key: bytes) -> list[Operation]:
    return [affine(real, np.frombuffer(key).reshape(3, 3) * _LOG_OF_DARKEST), step("LightFromLog")]
