"""Label images as colour images."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from skimage.color.colorlabel import DEFAULT_COLORS

from cucim._gpu import operands
from cucim._gpu.arrays import Array, cp, device_constant, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import FLOAT64, float_type
from cucim._gpu.launch import ceil_div
from cucim._gpu.levels import Levels, counted_range
from cucim._gpu.pointwise import Channels, Operations, Places, cast, look_up, map_to_entries
from cucim._gpu.precision import is_single

from ._constants import color_dict

_OPERATIONS = Operations(__file__, "labels.cu", exact=True)
_MOST_BLOCKS = 2048
_MOST_COPIES, _ROOM_FOR_COPIES = 512, 2**17


@dispatch("label", "image", single_like="image")
def label2rgb(
    label: Array,
    image: Array | None = None,
    colors: Sequence[Any] | None = None,
    alpha: float = 0.3,
    bg_label: int = 0,
    bg_color: Any = (0, 0, 0),
    image_alpha: float = 1,
    kind: str = "overlay",
    *,
    saturation: float = 0,
    channel_axis: int = -1,
) -> Array:
    """Colour the labels.

    "overlay" cycles through `colors` and lays them over the image with opacity `alpha`; a
    `bg_color` of None leaves the background clear. "avg" gives each label its mean colour.
    """
    if kind not in ("overlay", "avg"):
        raise ValueError(f"kind must be 'overlay' or 'avg', not {kind!r}")
    if image is not None:
        image = cp.moveaxis(image, channel_axis, -1)
        if image.shape not in (label.shape, (*label.shape, 3)):
            raise ValueError(f"the image must be grey or RGB and of the shape {label.shape}")
    pixels = Channels(image) if image is not None and image.ndim > label.ndim else image
    if label.size == 0:
        rgb = cp.empty((*label.shape, 3))
    elif kind == "avg":
        if image is None:
            raise ValueError("kind='avg' needs an image")
        rgb = _mean_colors(label, image, pixels, bg_label, bg_color)
    else:
        real = float_type(np.uint8 if image is None else image.dtype) if is_single() else FLOAT64
        palette = [*map(_rgb, DEFAULT_COLORS if colors is None else to_host(colors))]
        palette.append((0, 0, 0) if bg_color is None else _rgb(bg_color))
        label = cast(label, np.int64) if label.dtype.kind == "f" else label
        rgb = _palette_colors(label, np.array(palette, real), bg_label)
        if image is not None:
            if not 0 <= saturation <= 1:
                warnings.warn(f"saturation must be in [0, 1], not {saturation}", stacklevel=4)
            clear = float(bg_label) if bg_color is None else np.nan
            fields = np.array([alpha, saturation, image_alpha], real), clear
            _OPERATIONS("Overlay", real, fields=fields).update(Channels(rgb), label, pixels)
    return cp.moveaxis(rgb, -1, channel_axis)


def _rgb(color: Any) -> Any:
    return (color_dict[color] if isinstance(color, str) else to_host(color))[:3]


def _palette_colors(label: Array, palette: np.ndarray, bg_label: int) -> Array:
    if len(palette) < 2:
        raise ValueError("colors must not be empty")
    levels, beside = Levels(label), _OPERATIONS("BesideBackground", fields=(float(bg_label),))
    counts = beside.reduce(levels.values, combine="Sum", dtype=np.int64, count=2)
    row_of = _OPERATIONS("PaletteRow", fields=(counts, len(palette) - 1))
    return levels.look_up(map_to_entries(row_of, device_constant(palette), Places((len(levels),))))


def _mean_colors(label: Array, image: Array, pixels: Any, bg_label: int, bg_color: Any) -> Array:
    if not (span := counted_range(label)):
        levels = Levels(label)
        (ranks,) = np.nonzero(levels.values.get() == bg_label)
        label, span, bg_label = levels.ranks(np.int64), (0, len(levels)), [*ranks, -1][0]
    first, slots = span
    magnitude = None
    if image.dtype.kind == "f" or image.itemsize > 2:
        magnitude = _OPERATIONS("FiniteMagnitude").reduce(image, combine="Greatest", dtype=float)
    limbs = 1 if np.can_cast(image.dtype, np.float32) else 2
    copies = min(ceil_div(min(label.size // 8 + 1, _ROOM_FOR_COPIES), slots), _MOST_COPIES)
    table = cp.zeros((slots, copies, 1 + 3 * limbs))
    sizes = np.uint64(first % 2**64), copies, label.size.bit_length(), float(bg_label)
    sums = _OPERATIONS("ColorSums", limbs, fields=(table, magnitude, *sizes))
    addresses, layouts = operands.gather((label, pixels))
    launch = operands.plan(sums.source, "sum_colors", sums.name, layouts)
    blocks = min(launch.blocks, _MOST_BLOCKS)
    launch.kernel(blocks, operands.THREADS, sums.parameters, launch.operands(*addresses))
    mean_of = _OPERATIONS(
        "MeanColor", limbs, fields=(sums.parameters, np.array(_rgb(bg_color), float))
    )
    return look_up(mean_of.map(Places((slots,)), dtype=image.dtype, channels=3), label, first)
