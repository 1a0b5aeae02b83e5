"""Colour spaces that are a matrix away from RGB, and HSV."""

import numpy as np
from skimage.color import colorconv

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import Operation

from ._cie import rgb2xyz, xyz2rgb
from ._steps import affine, convert, single

_YCBCR_ZERO = np.array([16, 128, 128])


def _matrix(real: np.dtype, name: str, offset: tuple[float, ...] | float = 0) -> list[Operation]:
    return [affine(real, getattr(colorconv, name), offset)]


@dispatch("rgb")
def rgb2hsv(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to hue, saturation and value, each in [0, 1]."""
    return convert(rgb, channel_axis, single, "HsvFromRgb")


@dispatch("hsv")
def hsv2rgb(hsv: Array, *, channel_axis: int = -1) -> Array:
    """Hue, saturation and value to RGB."""
    return convert(hsv, channel_axis, single, "RgbFromHsv")


@dispatch("rgb")
def rgb2rgbcie(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to CIE RGB."""
    return convert(rgb, channel_axis, _matrix, "rgbcie_from_rgb")


@dispatch("rgbcie")
def rgbcie2rgb(rgbcie: Array, *, channel_axis: int = -1) -> Array:
    """CIE RGB to RGB."""
    return convert(rgbcie, channel_axis, _matrix, "rgb_from_rgbcie")


@dispatch("rgb")
def rgb2yuv(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to YUV."""
    return convert(rgb, channel_axis, _matrix, "yuv_from_rgb")


@dispatch("yuv")
def yuv2rgb(yuv: Array, *, channel_axis: int = -1) -> Array:
    """YUV to RGB."""
    return convert(yuv, channel_axis, _matrix, "rgb_from_yuv")


@dispatch("rgb")
def rgb2yiq(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to YIQ."""
    return convert(rgb, channel_axis, _matrix, "yiq_from_rgb")


@dispatch("yiq")
def yiq2rgb(yiq: Array, *, channel_axis: int = -1) -> Array:
    """YIQ to RGB."""
    return convert(yiq, channel_axis, _matrix, "rgb_from_yiq")


@dispatch("rgb")
def rgb2ypbpr(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to YPbPr."""
    return convert(rgb, channel_axis, _matrix, "ypbpr_from_rgb")


@dispatch("ypbpr")
def ypbpr2rgb(ypbpr: Array, *, channel_axis: int = -1) -> Array:
    """YPbPr to RGB."""
    return convert(ypbpr, channel_axis, _matrix, "rgb_from_ypbpr")


@dispatch("rgb")
def rgb2ydbdr(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to YDbDr."""
    return convert(rgb, channel_axis, _matrix, "ydbdr_from_rgb")


@dispatch("ydbdr")
def ydbdr2rgb(ydbdr: Array, *, channel_axis: int = -1) -> Array:
    """YDbDr to RGB."""
    return convert(ydbdr, channel_axis, _matrix, "rgb_from_ydbdr")


@dispatch("rgb")
def rgb2ycbcr(rgb: Array, *, channel_axis: int = -1) -> Array:
    """RGB to YCbCr, with Y from 16 to 235."""
    return convert(rgb, channel_axis, _matrix, "ycbcr_from_rgb", tuple(_YCBCR_ZERO))


@dispatch("ycbcr")
def ycbcr2rgb(ycbcr: Array, *, channel_axis: int = -1) -> Array:
    """YCbCr, with Y from 16 to 235, to RGB."""
    if ycbcr.dtype.kind == "f":
        offset = tuple(-colorconv.rgb_from_ycbcr @ _YCBCR_ZERO)
        return convert(ycbcr, channel_axis, _matrix, "rgb_from_ycbcr", offset)
    # scikit-image subtracts in the integer type, and scales afterwards.
    centred = cp.moveaxis(ycbcr, channel_axis, -1) - cp.asarray(_YCBCR_ZERO.astype(ycbcr.dtype))
    return convert(cp.moveaxis(centred, -1, channel_axis), channel_axis, _matrix, "rgb_from_ycbcr")


_SPACES = {
    "rgb": (None, None),
    "hsv": (hsv2rgb, rgb2hsv),
    "rgb cie": (rgbcie2rgb, rgb2rgbcie),
    "xyz": (xyz2rgb, rgb2xyz),
    "yuv": (yuv2rgb, rgb2yuv),
    "yiq": (yiq2rgb, rgb2yiq),
    "ypbpr": (ypbpr2rgb, rgb2ypbpr),
    "ycbcr": (ycbcr2rgb, rgb2ycbcr),
    "ydbdr": (ydbdr2rgb, rgb2ydbdr),
}


@dispatch("arr")
def convert_colorspace(
    arr: Array, fromspace: str, tospace: str, *, channel_axis: int = -1
) -> Array:
    """Convert between RGB, HSV, "RGB CIE", XYZ, YUV, YIQ, YPbPr, YCbCr and YDbDr, in any case."""
    for space in fromspace, tospace:
        if space.lower() not in _SPACES:
            raise ValueError(f"{space!r} is not one of the colour spaces {', '.join(_SPACES)}")
    for conversion in _SPACES[fromspace.lower()][0], _SPACES[tospace.lower()][1]:
        if conversion:
            arr = conversion(arr, channel_axis=channel_axis)
    return arr
