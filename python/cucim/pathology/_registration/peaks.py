"""Where the correlation of two windows is highest, and what shape it has there."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from cucim._slides.point_map import Points

_RADIUS, _SLOPE_STEP = 3.5, 2  # of a peak; and how far from it its fall is taken


class Peaks(NamedTuple):
    shifts: Points
    heights: NDArray[np.float32]
    leads: NDArray[np.float32]  # over the best elsewhere. Two edges match all along their length
    sharpness: NDArray[np.float32]  # 2 by 2: 1 across an edge, and less along it


def peaks_of(ours: Any, theirs: Any, reach: int) -> Peaks:
    """Given the spectra of pairs of windows."""
    lags = np.arange(-reach - _SLOPE_STEP, reach + _SLOPE_STEP + 1)
    likeness = fft.irfft(fft.ifft(ours.conj() * theirs, axis=1)[:, lags], axis=2)[..., lags]
    inner = likeness[:, _SLOPE_STEP:-_SLOPE_STEP, _SLOPE_STEP:-_SLOPE_STEP]
    best = inner.reshape(len(inner), -1).argmax(1)
    y, x = np.add(np.unravel_index(best, inner.shape[1:]), _SLOPE_STEP)

    def at(across: int, down: int) -> Any:
        return likeness[np.arange(len(likeness)), y + down, x + across]

    def fall(across: int, down: int) -> Any:
        return np.maximum(2 * heights - at(across, down) - at(-across, -down), 1e-9)

    heights = at(0, 0)
    vertex = [(at(*it) - at(-it[0], -it[1])) / (2 * fall(*it)) for it in ((1, 0), (0, 1))]
    shifts = np.column_stack([lags[x], lags[y]]) + np.transpose(vertex).clip(-0.5, 0.5)

    tall, wide = (np.square(lags - lags[it, None], dtype=np.float32) for it in (y, x))
    elsewhere = np.where(tall[:, :, None] + wide[:, None] > _RADIUS**2, likeness, -1)

    step = _SLOPE_STEP
    xx, yy = fall(step, 0), fall(0, step)
    xy = np.clip((fall(step, step) - fall(step, -step)) / 4, -np.sqrt(xx * yy), np.sqrt(xx * yy))
    steepest = (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)
    sharpness = np.transpose([xx, xy, xy, yy] / steepest).reshape(-1, 2, 2)
    return Peaks(shifts, heights, heights - elsewhere.max((1, 2)), sharpness)
