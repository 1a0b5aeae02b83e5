"""Telling tissue from glass, fill, coverslip edges and pen, in a thumbnail.

The thresholds are fixed, because one that adapts, such as Otsu's, finds tissue on a blank slide and
loses pale tissue beside dark tissue. Most are shares of the light that passes the slide's glass.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]
Light = NDArray[np.floating[Any]]  # red, green and blue planes, in which glass is 1

_LEAST_TINT, _LEAST_SHADE, _LEAST_PINK_OF_FAT = 0.03, 0.12, 0.008
_BRIGHTEST_BLACK_INK, _MOST_RED_IN_INK = 0.35, 0.8

# In 8-bit values.
_BRIGHTEST_BLACK, _DARKEST_GLASS, _DARKEST_FILL = 48, 150, 250
_MOST_TINT_OF_GREY, _MOST_TINT_OF_GLASS, _MOST_GRAIN_OF_GLASS = 16, 64, 6
_LEAST_GRAIN = 1  # the mean step between neighbours

# In the mask's pixels.
_LARGEST_SPECK, _WIDEST_EDGE, _STRAIGHT_RUN = 23, 7, 4

_LEAST_SHARE_OF_GLASS = 0.1  # in what was scanned
_MOST_GRAIN_OF_INK, _MOST_GRAIN_OF_LINE = 0.035, 0.1  # as shares of their darkness
_WIDEST_HAIRLINE, _LONG_HAIRLINE = 6, 200  # its width and its area, in the mask's pixels
_WIDEST_STROKE = 0.15  # as a share of the slide's longer side
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def find_tissue(thumbnail: NDArray[np.uint8], keeps_pen: bool = False) -> Mask:
    planes = np.ascontiguousarray(np.moveaxis(thumbnail, -1, 0))
    brightest, darkest = planes.max(axis=0), planes.min(axis=0)
    grain = _spread(darkest, np.maximum, 3) - _spread(darkest, np.minimum, 3)
    could_be_glass = _could_be_glass(planes, brightest, darkest) & (grain <= _MOST_GRAIN_OF_GLASS)
    fill = _unscanned_fill((grain == 0) & (darkest >= _DARKEST_FILL), could_be_glass)
    sharp = planes / _glass_colour(planes[:, could_be_glass & ~fill])[:, None, None]
    light = np.stack([_spread(plane, np.add, 3) for plane in sharp]) / np.float32(9)

    least = light.min(axis=0)
    tint = light.max(axis=0) - least
    # A coverslip's edge has a slight tint of its own, and very dark tissue has little more.
    coloured = tint > np.maximum(_LEAST_TINT, np.minimum((1 - least) / 2.5, least / 3))
    dull = ~coloured & ((tint > _LEAST_TINT) | (least < 1 - _LEAST_SHADE))
    grainy = _is_grainy_both_ways(darkest)
    is_tissue = _without_specks(coloured) | (dull & grainy & _opened(dull | coloured, _WIDEST_EDGE))
    # Fat is a faint pink web, which is trusted where it joins other tissue.
    pinkness = (light[0] + light[2]) / 2 - light[1]
    is_fat = grainy & (pinkness > np.maximum(_LEAST_PINK_OF_FAT, (1 - least) / 4))
    is_tissue = _pieces_with(
        is_tissue | is_fat | (dull & (grainy | _grown(is_tissue, 3))), is_tissue
    )

    pen = _pen(sharp)
    black = _without_specks(
        (brightest <= _BRIGHTEST_BLACK)
        & (brightest - darkest <= _MOST_TINT_OF_GREY)
        & ~_brown(sharp)
    )
    # Borders and ink fade into the glass over a few pixels.
    is_tissue &= ~(fill | _grown(_at_the_border(black), 7))
    is_tissue = (
        is_tissue | (pen & ~_at_the_border(black))
        if keeps_pen
        else is_tissue & ~_with_its_halo(pen, light)
    )
    return ~_without_specks(~_without_specks(is_tissue))


def _could_be_glass(planes: NDArray[Any], brightest: NDArray[Any], darkest: NDArray[Any]) -> Mask:
    """Grey, or else yellowed or greenish. Stains take away green or red."""
    red, green, blue = planes
    tint = brightest - darkest
    is_yellowed = (blue == darkest) & (green >= (red.astype(np.int16) + blue) // 2)
    is_tinted = (tint <= _MOST_TINT_OF_GLASS) & (is_yellowed | (green == brightest))
    # A cast of any hue is the glass's, if there is next to nothing greyer.
    is_grey = (darkest >= _DARKEST_GLASS) & (tint <= _MOST_TINT_OF_GREY)
    is_cast = (tint <= 2 * _MOST_TINT_OF_GREY) & (
        np.mean(is_grey & (darkest < _DARKEST_FILL)) < 0.05
    )
    glass: Mask = is_grey | ((darkest >= _DARKEST_GLASS) & (is_tinted | is_cast))
    return glass


def _unscanned_fill(is_flat_white: Mask, could_be_glass: Mask) -> Mask:
    """White that ends along straight lines, with glass on their other side."""
    nothing = np.zeros_like(is_flat_white)
    fill = _at_the_border(_without_specks(is_flat_white))
    if not fill.any():
        return nothing
    steps = fill[1:] ^ fill[:-1], (fill[:, 1:] ^ fill[:, :-1]).T
    run = np.ones((1, _STRAIGHT_RUN), bool)
    straight = sum(ndimage.binary_opening(it, run).sum() for it in steps)
    fill = _grown(fill, 7)
    has_glass = (could_be_glass & ~fill).sum() > _LEAST_SHARE_OF_GLASS * (~fill).sum()
    return fill if has_glass and 2 * straight > sum(it.sum() for it in steps) else nothing


def _glass_colour(candidates: NDArray[np.uint8]) -> NDArray[np.float32]:
    if not candidates.size:
        return np.full(3, 255, np.float32)
    candidates = candidates[:, :: candidates.shape[1] // 2**16 + 1]
    brightness = candidates.sum(axis=0)
    brighter = candidates[:, brightness >= np.percentile(brightness, 80)]
    return np.median(brighter, axis=1).astype(np.float32)


def _is_grainy_both_ways(values: NDArray[np.uint8]) -> Mask:
    """Tissue is, and a coverslip is even along its edge."""
    steps = (
        np.abs(np.diff(values.astype(np.int16), axis=n, prepend=values.take([0], n)))
        for n in (0, 1)
    )
    down, across = (_spread(it.clip(max=3 * _LEAST_GRAIN), np.add, 5) for it in steps)
    grainy: Mask = np.minimum(down, across) > 25 * _LEAST_GRAIN
    return grainy


def _with_its_halo(pen: Mask, light: Light) -> Mask:
    halo: Mask = _grown(pen, 5) | (_grown(pen, 15) & (light[0] < light[1]))
    return halo


def _brown(light: Light) -> Mask:
    brown: Mask = light[0] > 1.25 * light[2] + 0.015
    return brown


def _pen(light: Light) -> Mask:
    """Special stains have the colours of ink, but ink is smooth along its stroke."""
    red, green, blue = light
    strongest = np.maximum(green, blue)
    is_green_or_blue = (red < _MOST_RED_IN_INK * strongest) & (red <= green + 0.03)
    is_purple = green < _MOST_RED_IN_INK * np.minimum(red, blue) - 0.03
    is_black = (np.maximum(red, strongest) < _BRIGHTEST_BLACK_INK) & ~_brown(light) & ~is_purple
    pen, darkness = np.zeros(red.shape, bool), 1 - light.mean(axis=0)
    for ink in (is_green_or_blue, is_black):
        pieces, _ = ndimage.label(_without_specks(ink))
        for number, box in enumerate(ndimage.find_objects(pieces), 1):
            piece = pieces[box] == number
            if _is_stroke(piece, darkness[box], _WIDEST_STROKE * max(red.shape)):
                pen[box] |= piece
    return pen


def _is_stroke(piece: Mask, darkness: NDArray[Any], widest: float) -> bool:
    solid = ~_opened(~np.pad(piece, 3), 5)  # gaps in tissue would make it seem narrow
    depth = ndimage.distance_transform_cdt(solid)[3:-3, 3:-3]
    core = depth >= min(2, depth.max())
    padded, (rows, columns) = np.pad(darkness, 2, "edge"), np.add(core.nonzero(), 2)

    def change_along(down: int, right: int) -> NDArray[Any]:
        line = [padded[rows + n * down, columns + n * right] for n in range(-2, 3)]
        change: NDArray[Any] = np.abs(np.diff(line, axis=0)).mean(axis=0)
        return change

    grain = np.min([change_along(*it) for it in _DIRECTIONS], axis=0)
    # The steps along a hairline's own edge look like grain.
    is_line = 2 * depth.max() <= _WIDEST_HAIRLINE and piece.sum() > _LONG_HAIRLINE
    most = _MOST_GRAIN_OF_LINE if is_line else _MOST_GRAIN_OF_INK
    is_smooth = np.median(grain) <= most * np.median(darkness[core])
    return bool(is_smooth and 2 * depth.max() <= widest)


def _spread(values: NDArray[Any], combine: Any, side: int) -> NDArray[Any]:
    """`combine` over the square around each pixel. SciPy's filters are much slower."""
    height, width = values.shape
    padded = np.pad(values, side // 2, "edge")
    rows = functools.reduce(combine, (padded[n : n + height] for n in range(side)))
    return functools.reduce(combine, (rows[:, n : n + width] for n in range(side)))


def _grown(mask: Mask, side: int) -> Mask:
    return _spread(mask, np.logical_or, side)


def _opened(mask: Mask, side: int) -> Mask:
    return _grown(~_grown(~mask, side), side)


def _at_the_border(mask: Mask) -> Mask:
    border = np.ones_like(mask)
    border[1:-1, 1:-1] = False
    return _pieces_with(mask, border)


def _pieces_with(mask: Mask, seeds: Mask) -> Mask:
    if not mask.any():
        return mask
    pieces, count = ndimage.label(mask)
    return mask & (np.bincount(pieces[seeds], minlength=count + 1) > 0)[pieces]


def _without_specks(mask: Mask) -> Mask:
    if not mask.any():
        return mask
    pieces, _ = ndimage.label(mask)
    return mask & (np.bincount(pieces.ravel()) > min(_LARGEST_SPECK, mask.size - 1))[pieces]
