"""The CIE's colour spaces: XYZ, Lab, LCh and Luv."""

import numpy as np
from numpy.typing import DTypeLike
from skimage.color import colorconv

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import Operation

from ._steps import affine, convert, single, step


def xyz_tristimulus_values(
    *, illuminant: str, observer: str, dtype: DTypeLike | None = None
) -> np.ndarray:
    """The white point of an illuminant such as "D65" for the observer "2", "10" or "R".

    The three values are always on the host.
    """
    return colorconv.xyz_tristimulus_values(
        illuminant=illuminant, observer=observer, dtype=dtype or float
    )


@dispatch("rgb")
def rgb2xyz(rgb: Array, *, channel_axis: int = -1) -> Array:
    """sRGB to XYZ."""
    return convert(rgb, channel_axis, _xyz_from_rgb)


@dispatch("xyz")
def xyz2rgb(xyz: Array, *, channel_axis: int = -1) -> Array:
    """XYZ to sRGB, clipped to [0, 1]."""
    return convert(xyz, channel_axis, _rgb_from_xyz)


@dispatch("xyz")
def xyz2lab(
    xyz: Array, illuminant: str = "D65", observer: str = "2", *, channel_axis: int = -1
) -> Array:
    """XYZ to Lab, with L from 0 to 100."""
    return convert(xyz, channel_axis, _lab_from_xyz, illuminant, observer)


@dispatch("lab")
def lab2xyz(
    lab: Array, illuminant: str = "D65", observer: str = "2", *, channel_axis: int = -1
) -> Array:
    """Lab to XYZ. Colours whose Z would be negative are clipped."""
    return convert(lab, channel_axis, _xyz_from_lab, illuminant, observer)


@dispatch("rgb")
def rgb2lab(
    rgb: Array, illuminant: str = "D65", observer: str = "2", *, channel_axis: int = -1
) -> Array:
    """sRGB to Lab, with L from 0 to 100."""
    return convert(rgb, channel_axis, _lab_from_rgb, illuminant, observer)


@dispatch("lab")
def lab2rgb(
    lab: Array, illuminant: str = "D65", observer: str = "2", *, channel_axis: int = -1
) -> Array:
    """Lab to sRGB, clipped to [0, 1]."""
    return convert(lab, channel_axis, _rgb_from_lab, illuminant, observer)


@dispatch("xyz")
def xyz2luv(
    xyz: Array, illuminant: str = "D65", observer: str = "2", *, channel_axis: int = -1
) -> Array:
    """XYZ to Luv."""
    return convert(xyz, channel_axis, _luv_step, "LuvFromXyz", illuminant, observer)


@dispatch("luv")
def luv2xyz(
    luv: Array, illuminant: str = "D65", observer: str = "2", *, channel_axis: int = -1
) -> Array:
    """Luv to XYZ."""
    return convert(luv, channel_axis, _luv_step, "XyzFromLuv", illuminant, observer)


@dispatch("rgb")
def rgb2luv(rgb: Array, *, channel_axis: int = -1) -> Array:
    """sRGB to Luv."""
    return convert(rgb, channel_axis, _luv_from_rgb)


@dispatch("luv")
def luv2rgb(luv: Array, *, channel_axis: int = -1) -> Array:
    """Luv to sRGB, clipped to [0, 1]."""
    return convert(luv, channel_axis, _rgb_from_luv)


@dispatch("lab")
def lab2lch(lab: Array, *, channel_axis: int = -1) -> Array:
    """Lab to lightness, chroma and hue in [0, 2 pi). Further channels are kept."""
    count = max(lab.shape[channel_axis], 3)
    return convert(lab, channel_axis, single, "LchFromLab", channels=(count, count))


@dispatch("lch")
def lch2lab(lch: Array, *, channel_axis: int = -1) -> Array:
    """Lightness, chroma and hue to Lab. Further channels are kept."""
    count = max(lch.shape[channel_axis], 3)
    return convert(lch, channel_axis, single, "LabFromLch", channels=(count, count))


def _white(illuminant: str = "D65", observer: str = "2") -> np.ndarray:
    return xyz_tristimulus_values(illuminant=illuminant, observer=observer)


def _xyz_from_rgb(real: np.dtype) -> list[Operation]:
    return [step("DecodeSrgb"), affine(real, colorconv.xyz_from_rgb)]


def _rgb_from_xyz(real: np.dtype) -> list[Operation]:
    return [affine(real, colorconv.rgb_from_xyz), step("EncodeSrgb")]


def _lab_from_xyz(real: np.dtype, *light: str) -> list[Operation]:
    return [affine(real, np.diag(1 / _white(*light))), step("LabFromXyz")]


def _xyz_from_lab(real: np.dtype, *light: str) -> list[Operation]:
    return [step("XyzFromLab"), affine(real, np.diag(_white(*light)))]


def _lab_from_rgb(real: np.dtype, *light: str) -> list[Operation]:
    matrix = colorconv.xyz_from_rgb / _white(*light)[:, None]
    return [step("DecodeSrgb"), affine(real, matrix), step("LabFromXyz")]


def _rgb_from_lab(real: np.dtype, *light: str) -> list[Operation]:
    matrix = colorconv.rgb_from_xyz * _white(*light)
    return [step("XyzFromLab"), affine(real, matrix), step("EncodeSrgb")]


def _luv_step(real: np.dtype, name: str, *light: str) -> list[Operation]:
    x, y, z = _white(*light)
    weight = x + 15 * y + 3 * z
    white = np.array([y, 4 * x / weight, 9 * y / weight, np.finfo(real).eps], real)
    return [step(name, real, fields=(white,))]


def _luv_from_rgb(real: np.dtype) -> list[Operation]:
    return _xyz_from_rgb(real) + _luv_step(real, "LuvFromXyz")


def _rgb_from_luv(real: np.dtype) -> list[Operation]:
    return _luv_step(real, "XyzFromLuv") + _rgb_from_xyz(real)
