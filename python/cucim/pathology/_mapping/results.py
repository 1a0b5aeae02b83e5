"""What a function gives for each tile, put together a row of tiles at a time."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from cucim._gpu.arrays import Array
from cucim._pipeline import ahead
from cucim.pathology._regions.frames import Box
from cucim.pathology._regions.tiler import Tile, TiledImage

Windows = Iterator[tuple[Tile, Array]]  # tiles in order, each with an array of its window

_SAMPLES_AHEAD, _MOST_TILES_AHEAD = 2**27, 32


class TileResults:
    """To be asked for its bands once, from the top down."""

    def __init__(
        self,
        image: TiledImage,
        apply: Callable[[Windows], Windows],
        tiles: list[Tile],
        spare: Tile,
        blend: bool,
        fill: float,
    ) -> None:
        """The `spare` tile tells the type of the results if there are no `tiles`."""
        self.image, self._blend = image, blend
        self._rows = [tuple(row) for _, row in itertools.groupby(tiles, lambda it: it.core.top)]
        self._strips: dict[int, tuple[Array, Array]] = {}
        self._weights = functools.cache(lambda shape: image.xp.asarray(_tent(*shape)))

        results = apply(
            zip(tiles or [spare], _read_far_ahead(image, tiles or [spare]), strict=True)
        )
        first = _, result = next(results)
        self._results = itertools.chain([first], results)
        self.shape, self.dtype = (*image.box.shape, *result.shape[2:]), result.dtype
        self._fill = self.dtype.type(fill)
        if blend and self.dtype.kind != "f":
            raise ValueError(f"only floats can be blended, and the function gives {self.dtype}")

    def band(self, top: int, bottom: int) -> Array:
        """The finished rows of one row of tiles."""
        if not self._blend:
            return self._cropped(Box(top, 0, bottom, self.shape[1]))
        sums, weights = self.weighted(top, bottom)
        means = (sums / self.image.xp.maximum(weights, 1e-30)).astype(self.dtype, copy=False)
        return self.image.xp.where(weights != 0, means, self._fill)

    def _cropped(self, box: Box) -> Array:
        band = self.image.xp.full(box.shape + self.shape[2:], self._fill, self.dtype)
        for number in (n for n, row in enumerate(self._rows) if row[0].core.top == box.top):
            for tile, result in self._along(number):
                band[tile.core.within(box)] = result[tile.core.within(tile.window)]
        return band

    def weighted(self, top: int, bottom: int) -> tuple[Array, Array]:
        """Such a band before it is divided by its weights, which leaves the largest the largest."""
        box = Box(top, 0, bottom, self.shape[1])
        numbers = [n for n in range(len(self._rows)) if all(self._reach(n).overlap(box).shape)]
        self._strips = {n: self._strips.get(n) or self._strip(n) for n in numbers}
        sums, weights = self._zeros(box)
        for number, (strip, strip_weights) in self._strips.items():
            reach = self._reach(number)
            here, there = (reach.overlap(box).within(one) for one in (box, reach))
            sums[here] += strip[there]
            weights[here] += strip_weights[there]
        return sums, weights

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
        for tile, result in itertools.islice(self._results, len(self._rows[number])):
            if (result.shape[2:], result.dtype) != (self.shape[2:], self.dtype):
                with self.image.naming(tile):
                    raise ValueError("the function must give every tile the same channels and type")
            yield tile, result


def _read_far_ahead(image: TiledImage, tiles: list[Tile]) -> Iterator[Array]:
    """A reader sometimes waits for the whole GPU, so it gets a thread while ours queues work."""
    windows = image.read([tile.window for tile in tiles])
    if image.gpu is None or image.slide is None:
        return windows
    samples = math.prod(tiles[0].window.shape) * len(image.channel_names)
    return ahead(windows, min(_SAMPLES_AHEAD // samples + 1, _MOST_TILES_AHEAD))


def _tent(height: int, width: int) -> np.ndarray:
    """Weights that rise from all sides, so that two overlapping tiles change places evenly."""
    steps = (np.arange(length, dtype=np.float32) + 0.5 for length in (height, width))
    return np.outer(*(np.minimum(one, one[::-1]) for one in steps))
