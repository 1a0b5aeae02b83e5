"""Perceived differences between Lab colours."""

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.pointwise import Channels, Operations, cast

_OPERATIONS = Operations(__file__, "difference.cu")


@dispatch("lab1", "lab2")
def deltaE_cie76(lab1: Array, lab2: Array, channel_axis: int = -1) -> Array:
    """The Euclidean distance between Lab colours."""
    return _difference("Cie76", lab1, lab2, channel_axis)


@dispatch("lab1", "lab2")
def deltaE_ciede94(
    lab1: Array,
    lab2: Array,
    kH: float = 1,
    kC: float = 1,
    kL: float = 1,
    k1: float = 0.045,
    k2: float = 0.015,
    *,
    channel_axis: int = -1,
) -> Array:
    """The CIE94 difference of `lab2` from the reference `lab1`; defaults are for graphic arts."""
    return _difference("Cie94", lab1, lab2, channel_axis, kL, kC, kH, k1, k2)


@dispatch("lab1", "lab2")
def deltaE_ciede2000(
    lab1: Array, lab2: Array, kL: float = 1, kC: float = 1, kH: float = 1, *, channel_axis: int = -1
) -> Array:
    """The CIEDE2000 difference, with lightness, chroma and hue divided by `kL`, `kC` and `kH`."""
    return _difference("Ciede2000", lab1, lab2, channel_axis, kL, kC, kH)


@dispatch("lab1", "lab2")
def deltaE_cmc(
    lab1: Array, lab2: Array, kL: float = 1, kC: float = 1, *, channel_axis: int = -1
) -> Array:
    """The CMC l:c difference of `lab2` from the reference `lab1`."""
    return _difference("Cmc", lab1, lab2, channel_axis, kL, kC)


def _difference(name: str, lab1: Array, lab2: Array, axis: int, *weights: float) -> Array:
    real = float_type(lab1.dtype, lab2.dtype)
    colors = []
    for lab in lab1, lab2:
        if lab.shape[axis] < 3:
            raise ValueError(f"expected 3 channels along axis {axis}, not {lab.shape}")
        if lab.shape[axis] > 3:
            lab = lab[(slice(None),) * (axis % lab.ndim) + (slice(3),)]
        colors.append(Channels(cast(lab, real), axis))
    return _OPERATIONS(name, real, fields=tuple(map(real.type, weights))).map(*colors, dtype=real)
