"""A quick, checked measure of reading speed, for the demo and the doctor."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides import exchange
from cucim._slides.reader import SlideReader

PATCH_SIDE = 256
_MOST_PATCHES = 1 << 14
_PIXEL_SIZE_PER_CM = 20000


class Measurement(NamedTuple):
    patches: int
    patches_per_second: float
    tiles: dict[str, int]  # by the decoders that served any
    largest_error: int  # of the last batch, against the CPU
    last_batch: NDArray[Any]


def write_sample_slide(path: Path, repeats: int = 16) -> None:
    """Write a JPEG pyramid of scikit-image's tissue picture, mirrored `repeats` times each way."""
    import tifffile
    from skimage.data import immunohistochemistry

    tissue = immunohistochemistry()
    added = (repeats - 1) * len(tissue)
    pixels = np.pad(tissue, ((0, added), (0, added), (0, 0)), "symmetric")
    with tifffile.TiffWriter(path) as writer:
        for step in (1, 4, 16):
            writer.write(
                pixels[::step, ::step],
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 90},
                subfiletype=int(step > 1),
                resolution=(_PIXEL_SIZE_PER_CM / step,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def measure(
    path: Path | str, gpu: int | None, jpeg_decoder: str = "", seconds: float = 0.2
) -> Measurement:
    """Read ever more random patches, until a run takes `seconds`."""
    level = SlideReader.open(path).slide.levels[0]
    size = (PATCH_SIDE, PATCH_SIDE)
    ends = np.maximum(np.subtract(level.size, size), 1)
    rng = np.random.default_rng(0)

    def read(origins: NDArray[np.int64], device: int | None) -> _native.Pixels:
        reader = _native.Reader(level, origins, size, device, 256, jpeg_decoder=jpeg_decoder)
        last = None
        while pixels := reader.next():
            last = pixels
        assert last
        return last

    read(np.zeros((1, 2), np.int64), gpu)  # compiles the kernels
    count = 16
    while True:
        origins = rng.integers(0, ends, (count, 2))
        before, start = _native.decoder_counts(), time.perf_counter()
        pixels = read(origins, gpu)
        elapsed, after = time.perf_counter() - start, _native.decoder_counts()
        if elapsed >= seconds or count >= _MOST_PATCHES:
            break
        count *= 4

    batch = exchange.to_numpy(pixels)
    on_cpu = exchange.to_numpy(read(origins[-len(batch) :], None))
    error = int((np.maximum(batch, on_cpu) - np.minimum(batch, on_cpu)).max())
    tiles = {name: after[name] - before[name] for name in after if after[name] > before[name]}
    return Measurement(count, count / elapsed, tiles, error, batch)
