"""Running a function over a whole slide, into a pyramid."""

import functools
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, array_module
from cucim._slides.devices import Device
from cucim.clara._pyramid import write_pyramid

from ._tiler import Box, Channels, Picture, Tile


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
        Deflate, which loses nothing.

    Examples
    --------
    >>> import numpy as np, tempfile, tifffile
    >>> from cucim.pathology import map_slide
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     map_slide(np.eye(40), lambda tile: tile[..., 0] * 2, f"{folder}/a.tif", tile_size=16)
    ...     print(tifffile.imread(f"{folder}/a.tif").sum())
    80.0
    """
    picture = Picture(slide, device, mpp, slide_mpp, channels, mpp_tolerance)
    picture.refuse_as_output(Path(output))
    every_tile = picture.tiles(tile_size, margin)
    tiles = picture.tiles(tile_size, margin, picture.mask_from(mask, tile_size))
    results = _Results(picture, function, tiles, blend, fill)
    results.learn_layout((tiles or every_tile)[0])
    defaults: dict[str, Any] = {"compression": "deflate", "mpp": picture.pixel_size}
    write_pyramid(output, results, **defaults | writing)


class _Results:
    """An image whose rows are computed when they are asked for, a row of tiles at a time."""

    shape: tuple[int, ...] = ()

    def __init__(
        self,
        picture: Picture,
        function: Callable[[Any], Any],
        tiles: list[Tile],
        blend: bool,
        fill: float,
    ) -> None:
        self._picture, self._function, self._blend, self._fill = picture, function, blend, fill
        self._rows = [tuple(row) for _, row in itertools.groupby(tiles, lambda it: it.core.top)]
        self._strips: dict[int, tuple[Array, Array]] = {}
        self._first: dict[Tile, Array] = {}

    def learn_layout(self, tile: Tile) -> None:
        with self._picture.on_its_device():
            result = self._first[tile] = self._of(tile, *self._picture.read([tile.window]))
        self.shape, self.dtype = (*self._picture.box.shape, *result.shape[2:]), result.dtype
        self._xp = array_module(result)
        if self._blend and self.dtype.kind != "f":
            raise ValueError(f"only floats can be blended, and the function gives {self.dtype}")

    def __getitem__(self, index: slice | tuple[slice, slice]) -> Array:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        top, bottom, _ = rows.indices(self.shape[0])
        band = Box(top, 0, bottom, self.shape[1])
        numbers = [n for n in range(len(self._rows)) if all(self._box(n).overlap(band).shape)]
        with self._picture.on_its_device():
            self._strips = {n: self._strips.get(n) or self._strip(n) for n in numbers}
            sums, weights = self._zeros(band)
            for number, (strip, strip_weights) in self._strips.items():
                box = self._box(number)
                here, there = (box.overlap(band).within(one) for one in (band, box))
                sums[here] += strip[there]
                weights[here] += strip_weights[there]
            if self._blend:
                sums = (sums / self._xp.maximum(weights, 1e-30)).astype(self.dtype)
            return self._xp.where(weights != 0, sums, self.dtype.type(self._fill))[:, columns]

    def _box(self, number: int) -> Box:
        return self._part_used(self._rows[number][0])._replace(left=0, right=self.shape[1])

    def _part_used(self, tile: Tile) -> Box:
        return tile.window if self._blend else tile.core

    def _zeros(self, box: Box) -> tuple[Array, Array]:
        """Sums of results, and of their weights. Without blending, a weight is true or false."""
        channels = self.shape[2:]
        real = np.promote_types(self.dtype, np.float32) if self._blend else self.dtype
        weights = self._xp.zeros(box.shape + (1,) * len(channels), real if self._blend else bool)
        return self._xp.zeros(box.shape + channels, real), weights

    def _strip(self, number: int) -> tuple[Array, Array]:
        box, tiles = self._box(number), self._rows[number]
        sums, weights = self._zeros(box)
        for tile, pixels in zip(
            tiles, self._picture.read([it.window for it in tiles]), strict=True
        ):
            result = self._first.pop(tile) if tile in self._first else self._of(tile, pixels)
            place = self._part_used(tile).within(box)
            if self._blend:
                weight = self._xp.outer(*map(self._xp.asarray, map(_tent, tile.window.shape)))
                weight = weight.reshape(weights[place].shape)
                sums[place] += result * weight
                weights[place] += weight
            else:
                sums[place], weights[place] = result[tile.core.within(tile.window)], True
        return sums, weights

    def _of(self, tile: Tile, pixels: Array) -> Array:
        with self._picture.naming(tile):
            result = self._function(pixels)
            shape = tuple(getattr(result, "shape", ()))
            if shape[:2] != tile.window.shape or len(shape) > 3:
                raise ValueError(
                    f"the function must keep the height and width {tile.window.shape}, "
                    f"and gave {type(result).__name__} of shape {shape}"
                )
            result = self._picture.placed(result)
            if self.shape and (shape[2:], result.dtype) != (self.shape[2:], self.dtype):
                raise ValueError("the function must give every tile the same channels and type")
            return result


@functools.cache
def _tent(length: int) -> np.ndarray:
    """Weights that rise from both ends, so that two overlapping ones change places evenly."""
    steps = np.arange(length, dtype=np.float32) + 0.5
    return np.minimum(steps, steps[::-1])
