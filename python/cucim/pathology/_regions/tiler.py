"""Going over a whole slide or array in tiles, each with a margin of its surroundings."""

import contextlib
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cucim._gpu.arrays import Array, cp, gpu_is_usable, is_on_gpu, to_gpu, to_host
from cucim._slides.devices import Device, best_gpu
from cucim._slides.exchange import to_array
from cucim._slides.view import level_for
from cucim._writing.guard import refuse_to_replace
from cucim.clara._image import CuImage, description_of, reader_of

from .masks import mask_array
from .slides import Sampling, as_slide, on_host

Channels = Sequence[int | str] | int | str | None

_LARGEST_WINDOW = 16384  # a tile's side with both margins


class Box(NamedTuple):
    """A rectangle of pixels, which ends before `bottom` and `right`."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    def grown(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def overlap(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Its index in an array of the box `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.shape[0]), slice(left, left + self.shape[1])


class Tile(NamedTuple):
    """Cores fill the picture without overlap. A window is a core with its margins."""

    core: Box
    window: Box


class Picture:
    """A slide at some scale, or an array that can be sliced, as pixels on one device."""

    def __init__(
        self,
        source: Any,
        device: Device | str,
        mpp: float | None = None,
        slide_mpp: float | None = None,
        channels: Channels = None,
        mpp_tolerance: float = 0,
    ) -> None:
        self.gpu = best_gpu(device) if device != "auto" or gpu_is_usable() else None
        self.xp: Any = np if self.gpu is None else cp
        self.slide = as_slide(source) if isinstance(source, CuImage | str | os.PathLike) else None
        self.scale = 1.0, 1.0  # level-0 pixels in one of its own, along x and y
        if self.slide is None:
            self._open_array(source, mpp, channels)
        else:
            self.scale = Sampling(1, mpp, slide_mpp, mpp_tolerance).scale(self.slide)
            self._open_slide(self.slide, channels)

    def _open_array(self, array: Any, mpp: float | None, channels: Channels) -> None:
        shape = tuple(getattr(array, "shape", ()))
        if len(shape) not in (2, 3):
            raise ValueError(
                "an image must be a slide, or an array of (height, width) or (height, width, "
                f"channels), not {type(array).__name__} of shape {shape}"
            )
        if mpp is not None or channels is not None:
            raise ValueError("mpp and channels are for slides; slice or resize an array yourself")
        self._array, self.name, self.box = array, "the array", Box(0, 0, *shape[:2])
        self.channel_names = tuple(f"channel{n}" for n in range((*shape, 1)[2]))

    def _open_slide(self, slide: CuImage, channels: Channels) -> None:
        described = description_of(slide)
        if channels is None:  # as stored, but for an alpha channel beside RGB
            names = [name.lower() for name in described.stored_channel_names]
            channels = range(len(names) - (names[3:] in (["a"], ["alpha"])))
        level = level_for(self.scale, described)
        view = reader_of(slide).view({}, self.gpu, level, channels=channels)
        self._view = view if self.scale == (1, 1) else view.scaled_to(self.scale)
        self.name, self.channel_names = slide.path, self._view.channel_names
        self.box = Box(0, 0, *self._view.whole_size[::-1])

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """Along x and y, in micrometres."""
        if self.slide is None or not (size := description_of(self.slide).pixel_size):
            return None
        return size[0] * self.scale[0], size[1] * self.scale[1]

    def refuse_as_output(self, path: Path) -> None:
        if self.slide is not None:
            refuse_to_replace(reader_of(self.slide).address, path)

    def on_its_device(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.gpu is None else cp.cuda.Device(self.gpu)

    def placed(self, array: Any) -> Array:
        """An array of NumPy, CuPy, PyTorch or Dask, as NumPy or CuPy on the picture's device."""
        array = array.detach() if hasattr(array, "detach") else array
        if self.gpu is None:
            return to_host(array) if is_on_gpu(array) else np.asarray(array)
        array = to_gpu(array)
        return array if array.data.device_id == self.gpu else array.copy()

    def labels_from(self, segment: Callable[[Any], Any], pixels: Array) -> Array:
        labels = segment(pixels)
        if (shape := tuple(getattr(labels, "shape", ()))) != pixels.shape[:2]:
            raise ValueError(
                f"segment must return labels of shape {pixels.shape[:2]}, "
                f"not {type(labels).__name__} of shape {shape}"
            )
        return self.placed(labels)

    def mask_from(self, mask: Any, tile_size: int) -> np.ndarray | None:
        """Booleans at any resolution that span the picture, from what `patch_grid` takes."""
        if self.slide is not None:
            return mask_array(mask, self.slide, tile_size * np.array(self.scale))
        if mask is not None and np.ndim(mask := on_host(mask)) != 2:
            raise ValueError(f"the mask of an array must be 2-D, not of shape {mask.shape}")
        return None if mask is None else mask != 0

    def tiles(self, size: int, margin: int, mask: np.ndarray | None = None) -> list[Tile]:
        """In rows from the top, less those whose core the mask leaves out altogether."""
        size, margin = operator.index(size), operator.index(margin)
        if size < 1 or margin < 0 or size + 2 * margin > _LARGEST_WINDOW:
            raise ValueError(
                f"a tile with its margins may be 1 to {_LARGEST_WINDOW} pixels wide, "
                f"not {size} with margins of {margin}"
            )
        corners = itertools.product(*(range(0, side, size) for side in self.box.shape))
        cores = (Box(y, x, y + size, x + size).overlap(self.box) for y, x in corners)
        return [
            Tile(core, core.grown(margin).overlap(self.box))
            for core in cores
            if self.share_of(core, mask) > 0
        ]

    def share_of(self, box: Box, mask: np.ndarray | None) -> float:
        """How much of a box the mask covers."""
        if mask is None:
            return 1
        (rows, columns), (height, width) = mask.shape, self.box.shape
        return mask[
            box.top * rows // height : -(-box.bottom * rows // height),
            box.left * columns // width : -(-box.right * columns // width),
        ].mean()

    def read(self, boxes: Sequence[Box], threads: int = 0) -> Iterator[Array]:
        """Each box's (height, width, channels). A slide's are read ahead, in the background."""
        if self.slide is None:
            for box in boxes:
                pixels = self.placed(self._array[box.within(self.box)]).copy()
                yield pixels.reshape(*box.shape, -1)
        elif boxes:
            height, width = np.max([box.shape for box in boxes], axis=0).tolist()
            corners = np.array([(box.left, box.top) for box in boxes])
            locations = corners if self.scale == (1, 1) else corners * self.scale
            reader = self._view.reader(locations, (width, height), 1, threads)
            for box in boxes:
                batch = reader.next()
                assert batch
                with self.on_its_device():  # CuPy would copy to the thread's current GPU
                    pixels = to_array(batch)
                yield pixels[0, : box.shape[0], : box.shape[1]]

    @contextlib.contextmanager
    def naming(self, tile: Tile) -> Iterator[None]:
        """Lets an error in the block say which tile it was for."""
        try:
            yield
        except Exception as error:
            x, y = round(tile.core.left * self.scale[0]), round(tile.core.top * self.scale[1])
            error.add_note(f"This was in the tile at x={x}, y={y} of {self.name}.")
            raise
