"""From patches as they were read to one batch: `patches.cu`, and its twin on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cucim._gpu.launch import Source, ceil_div, struct

C_TYPES = {"uint8": "u8", "float16": "f16", "bfloat16": "bf16", "float32": "float"}
MOST_PATCHES = 65535

_SOURCE = Source(__file__, "patches.cu")
_MOST_RUNS = _SOURCE.constant("kMostRuns")
_THREADS = 256
_RESTAINING = np.dtype(
    [
        ("before", "f4", (3, 3)),
        ("mix", "f4", (3, 3)),
        ("after", "f4", (3, 3)),
        ("offset", "f4", 3),
        ("brightest", "f4"),
    ]
)
_RUN = np.dtype(
    [
        ("pixels", "u8"),
        ("samples", "i4"),
        ("first", "i4"),
        ("count", "i4"),
        ("restaining", _RESTAINING),
    ]
)
_NO_RESTAINING = np.zeros((), _RESTAINING)


class Restaining(NamedTuple):
    """``after @ exp(mix @ log(clip(before @ rgb, 1, brightest)) + offset)``."""

    before: NDArray[Any]
    mix: NDArray[Any]
    after: NDArray[Any]
    offset: NDArray[Any]
    brightest: float

    def on_host(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        before, mix, after, offset = (part.astype(np.float32) for part in self[:4])
        rows = pixels.reshape(-1, 3)
        result = np.empty_like(rows)
        for start in range(0, len(rows), step := 8192):  # stays in the cache
            logs = np.log((before @ rows[start : start + step].T).clip(1, self.brightest))
            light = after @ np.exp(np.minimum(mix @ logs + offset[:, None], 16))
            result[start : start + step] = np.rint(light.clip(0, 255)).T
        return result.reshape(pixels.shape)


class GpuRun(NamedTuple):
    address: int
    samples: int
    patches: int
    restaining: Restaining | None


def standardising(
    mean: ArrayLike, std: ArrayLike, channels: int = 3, white: float = 255
) -> NDArray[np.float32]:
    """The gain and the bias of each channel, for values from 0 to `white`."""
    means, spreads = (np.asarray(one, float) for one in (mean, std))
    fits = all(
        one.shape in ((), (1,), (channels,)) and np.isfinite(one).all() for one in (means, spreads)
    )
    if not (fits and (spreads > 0).all()):
        raise ValueError(
            f"mean and std must be 1 or {channels} numbers, and std positive: {means}, {spreads}"
        )
    return np.ones(channels, np.float32) * np.array(
        np.broadcast_arrays(1 / white / spreads, -means / spreads), np.float32
    ).reshape(2, -1)


UNIT_RANGE = standardising(0, 1)


def assemble_on_gpu(
    runs: Sequence[GpuRun], area: int, dtype: str, scaling: NDArray[np.float32], address: int
) -> None:
    """Fill the batch at `address`, on CuPy's current stream. All runs are restained, or none."""
    kernel = _SOURCE.kernel("assemble_patches", C_TYPES[dtype], runs[0].restaining is not None)
    end = 0
    for start in range(0, len(runs), _MOST_RUNS):
        table, first = np.zeros(_MOST_RUNS, _RUN), end
        for n, run in enumerate(runs[start : start + _MOST_RUNS]):
            table[n] = run.address, run.samples, end, run.patches, run.restaining or _NO_RESTAINING
            end += run.patches
        grid = ceil_div(area, _THREADS), end - first
        kernel(grid, _THREADS, struct(table), first, area, struct(scaling), np.uint64(address))


def standardise_on_host(pixels: NDArray[np.uint8], scaling: NDArray[np.float32]) -> NDArray[Any]:
    """As float32, with the channels first."""
    gain, bias = scaling[..., None, None]
    planes = np.moveaxis(pixels, -1, 1).astype(np.float32, order="C")
    planes *= gain
    planes += bias
    return planes
