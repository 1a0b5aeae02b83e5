"""Running a function over a whole slide, into a pyramid."""

import contextlib
import functools
import itertools
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array
from cucim._pipeline import CallingThread, ahead
from cucim._slides.devices import Device
from cucim._writing.containers import choose_container
from cucim._writing.picture import of_array
from cucim.pathology._door import write_pyramid
from cucim.pathology._regions.frames import Box, Sampling
from cucim.pathology._regions.tiler import Channels, Tile, TiledImage, gpu_for_arrays

from .bands import ComputedRows, SpooledRows

_STORED_TILE = 512  # with fewer tiles, the encoders take the GIL from the function less often
_SAMPLES_AHEAD, _MOST_TILES_AHEAD = 2**27, 32


def map_slide(
    slide: Any,
    function: Callable[[Any], Any],
    output: str | os.PathLike[str],
    *,
    tile_size: int = 1024,
    margin: int = 64,
    blend: bool = False,
    mask: Any = None,
    fill: float = 0,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    mpp_tolerance: float = 0.05,
    channels: Channels = None,
    device: Device | str = "auto",
    **writing: Any,
) -> None:
    """Run a function or a network over a slide tile by tile, and write its results as a pyramid.

    If the margin covers all that the function looks at around a pixel, and nothing is blended, the
    pyramid equals the function of the whole image. Only a few rows of tiles are held in memory.

    Parameters
    ----------
    slide, tile_size, margin, mpp, slide_mpp, mpp_tolerance, channels, device
        As in `find_objects`.
    function
        Takes the pixels of a tile and its margins as (height, width, channels). It returns
        (height, width) or (height, width, channels), of NumPy, CuPy or PyTorch.
    output
        The file to write. It gets its name only once it is complete.
    blend
        Whether neighbouring results fade into each other across their margins, instead of being
        cut at the seam. They must be floats, such as probabilities.
    mask, fill
        Tiles outside the mask, which is as in `patch_grid`, are skipped and get the value `fill`.
    **writing
        For `write_pyramid`, such as ``labels=True`` for classes. The default compression is
        Deflate, which loses nothing. The stored tiles are 512 pixels wide.

    Examples
    --------
    >>> import numpy as np, tempfile, tifffile
    >>> from cucim.pathology import map_slide
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     map_slide(np.eye(40), lambda tile: tile[..., 0] * 2, f"{folder}/a.tif", tile_size=16)
    ...     print(tifffile.imread(f"{folder}/a.tif").sum())
    80.0
    """
    image = TiledImage(
        slide, gpu_for_arrays(device), Sampling(mpp, slide_mpp, mpp_tolerance), channels
    )
    image.refuse_as_output(Path(output))
    every_tile = image.tiles(tile_size, margin)
    tiles = image.touching(every_tile, image.mask_from(mask))
    container = choose_container(Path(output), writing.get("format"))
    with image.on_its_device(), contextlib.ExitStack() as files:
        results = _Results(image, function, tiles, (tiles or every_tile)[0], blend, fill)
        thread = CallingThread()
        rows: Any = ComputedRows(results.shape, tile_size, results.band, thread)
        rules = container.rules_for(of_array(np.zeros((1, 1, *results.shape[2:]), results.dtype)))
        if rules.has_page_for_each_channel and math.prod(results.shape[2:]) > 1:
            spool = files.enter_context(tempfile.TemporaryFile(dir=Path(output).parent))
            rows = SpooledRows(rows, results.dtype, spool)
        encoders = len(os.sched_getaffinity(0)) // 2 + 1  # the function and the reader need cores
        usual = {"compression": "deflate", "mpp": image.frame.mpp, "num_workers": encoders}
        writing = usual | writing
        thread.serve(lambda: write_pyramid(output, rows, tile_size=_STORED_TILE, **writing))


class _Results:
    """The function's results, put together a row of tiles at a time, from the top down."""

    shape: tuple[int, ...] = ()

    def __init__(
        self,
        image: TiledImage,
        function: Callable[[Any], Any],
        tiles: list[Tile],
        sample: Tile,
        blend: bool,
        fill: float,
    ) -> None:
        self.image, self._function, self._blend = image, function, blend
        self._rows = [tuple(row) for _, row in itertools.groupby(tiles, lambda it: it.core.top)]
        self._strips: dict[int, tuple[Array, Array]] = {}
        self._windows = _read_far_ahead(image, tiles)
        self._weights = functools.cache(lambda shape: image.xp.asarray(_tent(*shape)))

        result = self._of(sample, *image.read([sample.window]))
        self._done = {sample: result}
        self.shape, self.dtype = (*image.box.shape, *result.shape[2:]), result.dtype
        self._fill = self.dtype.type(fill)
        if blend and self.dtype.kind != "f":
            raise ValueError(f"only floats can be blended, and the function gives {self.dtype}")

    def band(self, top: int, bottom: int) -> Array:
        """The finished rows of one row of tiles."""
        box = Box(top, 0, bottom, self.shape[1])
        return self._blended(box) if self._blend else self._cropped(box)

    def _cropped(self, box: Box) -> Array:
        band = self.image.xp.full(box.shape + self.shape[2:], self._fill, self.dtype)
        for number in (n for n, row in enumerate(self._rows) if row[0].core.top == box.top):
            for tile, result in self._along(number):
                band[tile.core.within(box)] = result[tile.core.within(tile.window)]
        return band

    def _blended(self, box: Box) -> Array:
        numbers = [n for n in range(len(self._rows)) if all(self._reach(n).overlap(box).shape)]
        self._strips = {n: self._strips.get(n) or self._strip(n) for n in numbers}
        sums, weights = self._zeros(box)
        for number, (strip, strip_weights) in self._strips.items():
            reach = self._reach(number)
            here, there = (reach.overlap(box).within(one) for one in (box, reach))
            sums[here] += strip[there]
            weights[here] += strip_weights[there]
        means = (sums / self.image.xp.maximum(weights, 1e-30)).astype(self.dtype, copy=False)
        return self.image.xp.where(weights != 0, means, self._fill)

    def _reach(self, number: int) -> Box:
        return self._rows[number][0].window._replace(left=0, right=self.shape[1])

    def _zeros(self, box: Box) -> tuple[Array, Array]:
        """Weighted sums of results, and the sums of the weights."""
        channels, real = self.shape[2:], np.promote_types(self.dtype, np.float32)
        shapes = box.shape + channels, box.shape + (1,) * len(channels)
        return self.image.xp.zeros(shapes[0], real), self.image.xp.zeros(shapes[1], real)

    def _strip(self, number: int) -> tuple[Array, Array]:
        reach = self._reach(number)
        sums, weights = self._zeros(reach)
        for tile, result in self._along(number):
            place = tile.window.within(reach)
            weight = self._weights(tile.window.shape).reshape(weights[place].shape)
            sums[place] += result * weight
            weights[place] += weight
        return sums, weights

    def _along(self, number: int) -> Iterator[tuple[Tile, Array]]:
        for tile, pixels in zip(self._rows[number], self._windows, strict=False):
            yield tile, self._done.pop(tile) if tile in self._done else self._of(tile, pixels)

    def _of(self, tile: Tile, pixels: Array) -> Array:
        with self.image.naming(tile):
            result = self._function(pixels)
            shape = tuple(getattr(result, "shape", ()))
            if shape[:2] != tile.window.shape or len(shape) > 3:
                raise ValueError(
                    f"the function must keep the height and width {tile.window.shape}, "
                    f"and gave {type(result).__name__} of shape {shape}"
                )
            result = self.image.placed(result)
            if self.shape and (shape[2:], result.dtype) != (self.shape[2:], self.dtype):
                raise ValueError("the function must give every tile the same channels and type")
            return result


def _read_far_ahead(image: TiledImage, tiles: list[Tile]) -> Iterator[Array]:
    """A reader sometimes waits for the whole GPU, so it gets a thread while ours queues work."""
    windows = image.read([tile.window for tile in tiles])
    if image.gpu is None or image.slide is None or not tiles:
        return windows
    samples = math.prod(tiles[0].window.shape) * len(image.channel_names)
    return ahead(windows, min(_SAMPLES_AHEAD // samples + 1, _MOST_TILES_AHEAD))


def _tent(height: int, width: int) -> np.ndarray:
    """Weights that rise from all sides, so that two overlapping tiles change places evenly."""
    steps = (np.arange(length, dtype=np.float32) + 0.5 for length in (height, width))
    return np.outer(*(np.minimum(one, one[::-1]) for one in steps))
