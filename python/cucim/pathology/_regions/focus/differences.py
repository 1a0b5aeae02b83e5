"""How much pixels differ from those some steps away, in each small square of a picture."""

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, cp
from cucim._gpu.launch import Source, struct

_SOURCE = Source(__file__, "differences.cu")

SQUARE = _SOURCE.constant("kSquare")
LAGS = 1, 2, 3, 6, 18


def differences_on_host(block: Array, channel: int, bin: int) -> NDArray[np.float32]:
    """Of a square (rows, columns, channels), whose samples are first averaged `bin` by `bin`."""
    plane, across = block[..., channel], len(block) // (SQUARE * bin)
    rows = sum((plane[n::bin] for n in range(1, bin)), plane[::bin].astype(np.float32))
    binned = sum((rows[:, n::bin] for n in range(1, bin)), rows[:, ::bin]) / np.float32(bin**2)
    squares = binned.reshape(across, SQUARE, across, SQUARE)
    means = np.zeros((across, across, len(LAGS)), np.float32)
    for order in (0, 2, 1, 3), (0, 2, 3, 1):
        lines = squares.transpose(order).reshape(across, across, -1)
        for n, lag in enumerate(LAGS):
            steps = lines[..., lag * SQUARE :] - lines[..., : -lag * SQUARE]
            means[..., n] += np.vecdot(steps, steps) / (2 * steps.shape[-1])
    return means


def differences_on_gpu(blocks: Array, channel: int, bin: int) -> NDArray[np.float32]:
    """The same, for each of a batch."""
    across = blocks.shape[1] // (SQUARE * bin)
    means = cp.empty((len(blocks), across, across, len(LAGS)), np.float32)
    layout = struct(across, bin, blocks.shape[3], channel)
    kernel = _SOURCE.kernel("square_differences", blocks.dtype)
    kernel(
        len(blocks) * across**2, _SOURCE.constant("kThreads"), blocks, layout, struct(*LAGS), means
    )
    on_host: NDArray[np.float32] = means.get()
    return on_host
