"""What resizing and warping make of `order`, `mode` and `clip`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cucim._gpu.dtypes import FLOAT32, float_type

_SCIPY_MODES = {
    "constant": "constant",
    "edge": "nearest",
    "symmetric": "reflect",
    "reflect": "mirror",
    "wrap": "wrap",
}


def scipy_mode(mode: str) -> str:
    """SciPy's name for one of `numpy.pad`'s modes."""
    if mode not in _SCIPY_MODES:
        raise ValueError(f"mode must be one of {', '.join(_SCIPY_MODES)}, not {mode!r}")
    return _SCIPY_MODES[mode]


def checked_order(order: int | None, dtype: np.dtype) -> int:
    if order is None:
        return int(dtype.kind != "b")
    if order not in range(6):
        raise ValueError(f"the order of interpolation must be from 0 to 5, not {order}")
    if dtype.kind == "b" and order:
        raise ValueError("a boolean image cannot be interpolated: use order=0, or convert it")
    return int(order)


def result_type(dtype: np.dtype, order: int) -> np.dtype:
    return float_type(dtype) if order else FLOAT32 if dtype == np.float16 else dtype


def clipping_by_default(name: str) -> Callable[..., Any]:
    """scikit-image's function, for which `clip=None` would mean no clipping."""

    def on_host(image: Any, *, clip: bool | None = None, **given: Any) -> Any:
        from skimage import transform

        return getattr(transform, name)(image, clip=clip is None or clip, **given)

    return on_host
