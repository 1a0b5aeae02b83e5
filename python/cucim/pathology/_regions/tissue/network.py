"""A small U-Net that sees tissue and ink in a bright-field picture.

Its wiring is written once, for NumPy here and for PyTorch in `scripts/tissue_network`, which
trains it. Arrays are (pictures, rows, columns, channels).
"""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

WEIGHTS = Path(__file__).with_name("weights")
WIDTHS = 16, 24, 32, 48, 56  # channels, at each halving

Weights = dict[str, NDArray[np.float32]]
"""For each layer a matrix, with a row for each (row, column, channel) and one of biases."""

Layer = Callable[[str, Any, int, int], Any]
"""Applies the convolution of a name to an array, given its side and how many channels it makes."""

_SMALLEST_SIDE = 128  # so that the deepest layer has something around each pixel
_FEWEST_PIXELS_FOR_THREADS = 1 << 16
_BAND = 1 << 18  # numbers that are laid out at once, so that they stay in the cache
# BLAS gives a larger one to its threads, which is ten times slower on a busy machine.
_LARGEST_PRODUCT = 1 << 18


def tissue_and_ink(picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    """For each pixel of an RGB picture, the log odds of tissue and of ink, which may cover it.

    They are the mean over the trained networks, which seldom make the same mistake.
    """
    height, width = picture.shape[:2]
    step = 2 << len(WIDTHS)  # so that every layer has even sides
    margins = [(0, max(-side % step, _SMALLEST_SIDE - side)) for side in (height, width)]
    padded = np.pad(picture, [*margins, (0, 0)], "symmetric")[None].astype(np.float32)
    layers = [functools.partial(_convolve, it) for it in _networks()]
    is_large = height * width >= _FEWEST_PIXELS_FOR_THREADS
    with ThreadPoolExecutor(len(layers) if is_large else 1) as pool:
        opinions = pool.map(functools.partial(log_odds, features(padded, np)), layers)
    return np.asarray(sum(it[0, :height, :width] for it in opinions) / len(layers))


def features(pictures: Any, xp: Any) -> Any:
    """Optical densities, and the faint differences in them that show pale tissue, magnified."""
    red, green, blue = (-xp.log((pictures[..., n] + 8) / 263) for n in range(3))
    grey = (red + green + blue) / 3
    brightest = _block_means(grey, 8)
    for reach in 1, 2, 4:
        for _ in "rows", "columns":
            at = xp.arange(brightest.shape[1], device=brightest.device)
            before, after = (brightest[:, (at + it).clip(0, len(at) - 1)] for it in (-reach, reach))
            brightest = xp.minimum(brightest, xp.minimum(before, after)).swapaxes(1, 2)
    faint = [
        (green - red) / 0.04,
        (green - blue) / 0.04,
        _less_blocks(grey, _block_means(grey, 4)) / 0.015,
        _less_blocks(grey, brightest) / 0.05,
    ]
    return xp.stack([red, green, blue, *(it / (1 + abs(it)) for it in faint)], -1)


def log_odds(x: Any, layer: Layer) -> Any:
    """From `features`. Every layer but "odds" ends with a ReLU."""
    skips = []
    for depth, width in enumerate(WIDTHS):
        x = layer(f"down{depth}", layer(f"halve{depth}", _fold(x), 1, width), 3, width)
        skips.append(x)
    x = layer("wider", layer("wide", x, 3, WIDTHS[-1]), 3, WIDTHS[-1])
    for depth, width in reversed(list(enumerate(WIDTHS[:-1]))):
        x = _unfold(layer(f"double{depth}", x, 1, 4 * width)) + skips[depth]
        x = layer(f"up{depth}", x, 3, width)
    return _unfold(layer("odds", x, 1, 4 * 2))


def _fold(x: Any) -> Any:
    """Each square of four pixels becomes one pixel with all their channels."""
    count, height, width, channels = x.shape
    squares = x.reshape(count, height // 2, 2, width // 2, 2 * channels).swapaxes(2, 3)
    return squares.reshape(count, height // 2, width // 2, 4 * channels)


def _unfold(x: Any) -> Any:
    count, height, width, channels = x.shape
    squares = x.reshape(count, height, width, 2, channels // 2).swapaxes(2, 3)
    return squares.reshape(count, 2 * height, 2 * width, channels // 4)


def _block_means(x: Any, side: int) -> Any:
    rows: Any = sum(x[:, n::side] for n in range(side))
    return sum(rows[:, :, n::side] for n in range(side)) / side**2


def _less_blocks(x: Any, blocks: Any) -> Any:
    count, down, across = blocks.shape
    split = x.reshape(count, down, x.shape[1] // down, across, -1)
    return (split - blocks[:, :, None, :, None]).reshape(x.shape)


@functools.cache
def _networks() -> list[Weights]:
    networks = []
    for path in sorted(WEIGHTS.glob("*.npz")):
        with np.load(path) as stored:
            networks.append({name: stored[name].astype(np.float32) for name in stored})
    return networks


def _convolve(
    weights: Weights, name: str, x: NDArray[np.float32], side: int, made: int
) -> NDArray[np.float32]:
    matrix, biases = weights[name][:-1], weights[name][-1]
    height, width = x.shape[1:3]
    padded = np.pad(x[0], [(side // 2,), (side // 2,), (0,)]) if side > 1 else x[0]
    windows = sliding_window_view(padded, (side, side), (0, 1)).transpose(0, 1, 3, 4, 2)
    result = np.empty((height, width, made), np.float32)
    rows = 2 * max(1, _BAND // (2 * width * len(matrix)))
    piece = math.gcd(2 * width, 1 << (_LARGEST_PRODUCT // matrix.size).bit_length() - 1)
    for top in range(0, height, rows):
        band = result[top : top + rows].reshape(-1, piece, made)
        np.matmul(windows[top : top + rows].reshape(len(band), piece, -1), matrix, out=band)
        band += biases
        if name != "odds":
            np.maximum(band, 0, out=band)
    return result[None]
