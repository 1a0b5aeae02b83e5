"""Going over a whole slide or array in tiles, each with a margin of its surroundings."""

import contextlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, cp, gpu_is_usable, is_on_gpu, to_gpu, to_host
from cucim._slides.devices import Device, best_gpu
from cucim._slides.exchange import to_array
from cucim._slides.kinds import Kind
from cucim._slides.reader import SlideReader
from cucim._warnings import warn
from cucim._writing.guard import refuse_to_replace
from cucim.pathology._door import as_slide, is_slide_like

from .channels import channel_numbers
from .frames import Box, Frame, Sampling
from .mask_choice import MaskChoice
from .masks import Mask

Channels = Sequence[int | str] | int | str | None

_LARGEST_WINDOW = 16384  # a tile's side with both margins


class Tile(NamedTuple):
    """Cores fill the picture without overlap. A window is a core with its margins."""

    core: Box
    window: Box


def gpu_for_arrays(device: Device | str) -> int | None:
    """Reading needs no CuPy, but working on the pixels does."""
    return best_gpu(device) if device != "auto" or gpu_is_usable() else None


class TiledImage:
    """A slide at some scale, or an array that can be sliced, as pixels on one device."""

    frame: Frame
    channels: tuple[int, ...] = ()  # of those that a slide stores

    def __init__(
        self,
        source: Any,
        gpu: int | None,
        sampling: Sampling | None = None,
        channels: Channels = None,
        skips_damage: bool = False,
    ) -> None:
        self._skips_damage = skips_damage
        self.gpu, sampling = gpu, sampling or Sampling()
        self.xp: Any = np if gpu is None else cp
        is_slide = is_slide_like(source) or isinstance(source, SlideReader)
        self.slide = as_slide(source) if is_slide else None
        if self.slide is None:
            self._open_array(source, sampling, channels)
        else:
            self._open_slide(self.slide, sampling, channels)
        self.scale = self.frame.scale

    def _open_array(self, array: Any, sampling: Sampling, channels: Channels) -> None:
        shape = tuple(getattr(array, "shape", ()))
        if len(shape) not in (2, 3):
            raise ValueError(
                "an image must be a slide, or an array of (height, width) or (height, width, "
                f"channels), not {type(array).__name__} of shape {shape}"
            )
        if sampling.mpp is not None or channels is not None:
            raise ValueError("mpp and channels are for slides; slice or resize an array yourself")
        self._array, self.name, self.box = array, "the array", Box(0, 0, *shape[:2])
        self.channel_names = tuple(f"channel{n}" for n in range((*shape, 1)[2]))
        side = sampling.slide_mpp
        self.frame = Frame((shape[1], shape[0]), pixel_size=(side, side) if side else None)

    def _open_slide(self, slide: SlideReader, sampling: Sampling, channels: Channels) -> None:
        if channels is None:  # as stored, but for an alpha channel beside RGB
            count = len(slide.described.stored_channel_names)
            channels = range(3 if slide.described.kind is Kind.RGB else count)
        self.frame = frame = sampling.on(slide)
        self.channels = channel_numbers(slide, channels)
        view = frame.view(slide, self.gpu).with_channels(self.channels, slide.described)
        # Tiles must start on the level's own pixels, which whole level-0 pixels cannot name.
        self._view = view if view.step or frame.scale == (1, 1) else view.scaled_to(frame.scale)
        self.name, self.channel_names = slide.described.path, self._view.channel_names
        self.box = Box(0, 0, *self._view.whole_size[::-1])

    def check_takes_all_markers(self) -> None:
        """Pages of one unnamed channel may be markers as well as focal planes."""
        slide = self.slide
        if not (slide and slide.address and slide.slide.stack and not slide.address.kind):
            return
        lengths, described = slide.slide.stack.lengths(), slide.described
        if described.kind is Kind.NUMBERS and len(described.stored_channel_names) == 1:
            raise ValueError(
                f"{self.name} has the planes {lengths}. If they are markers, say so with "
                "kind='channels' or --kind channels; with the kind 'numbers', the first is used"
            )
        if "T" in lengths and described.kind is not Kind.RGB:
            warn(f"only the first time point of {self.name} is used; measure_objects takes all")

    def refuse_as_output(self, path: Path) -> None:
        if self.slide is not None:
            refuse_to_replace(self.slide.address, path)

    def on_its_device(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.gpu is None else cp.cuda.Device(self.gpu)

    def placed(self, array: Any) -> Array:
        """An array of NumPy, CuPy, PyTorch or Dask, as NumPy or CuPy on its device."""
        array = array.detach() if hasattr(array, "detach") else array
        if self.gpu is None:
            return to_host(array) if is_on_gpu(array) else np.asarray(array)
        array = to_gpu(array)
        return array if array.data.device_id == self.gpu else array.copy()

    def mask_from(self, given: Any) -> Mask | None:
        choice = MaskChoice.of(given)
        return choice.on(self.slide, self.gpu) if self.slide else choice.on_array(self.frame.extent)

    def tiles(self, size: int, margin: int) -> list[Tile]:
        """In rows from the top."""
        size, margin = operator.index(size), operator.index(margin)
        if size < 1 or margin < 0 or size + 2 * margin > _LARGEST_WINDOW:
            raise ValueError(
                f"a tile with its margins may be 1 to {_LARGEST_WINDOW} pixels wide, "
                f"not {size} with margins of {margin}"
            )
        corners = itertools.product(*(range(0, side, size) for side in self.box.shape))
        cores = (Box(y, x, y + size, x + size).overlap(self.box) for y, x in corners)
        return [Tile(core, core.grown(margin).overlap(self.box)) for core in cores]

    def touching(self, tiles: list[Tile], mask: Mask | None, reach: int = 0) -> list[Tile]:
        """Those whose cores come within `reach` of the mask."""
        if mask is None:
            return tiles
        boxes = [it.core.grown(reach).overlap(self.box) for it in tiles]
        return list(itertools.compress(tiles, mask.touches(self.rectangles(boxes))))

    def rectangles(self, boxes: Sequence[Box]) -> NDArray[np.float64]:
        """As level-0 (left, top, right, bottom)."""
        return np.reshape(boxes, (-1, 4))[:, [1, 0, 3, 2]] * np.tile(self.scale, 2)

    def read(self, boxes: Sequence[Box], threads: int = 0) -> Iterator[Array]:
        """Each box's (height, width, channels); or None if it is damaged, and that is skipped.

        A slide's are read ahead, in the background.
        """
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
                batch = reader.next_with_failures()
                assert batch
                if batch[2] and not self._skips_damage:
                    raise RuntimeError(batch[2][0])
                if batch[2]:
                    yield None
                    continue
                with self.on_its_device():  # CuPy would copy to the thread's current GPU
                    pixels = to_array(batch[0])
                yield pixels[0, : box.shape[0], : box.shape[1]]

    def corner_of(self, tile: Tile) -> list[int]:
        """As level-0 (x, y)."""
        return [round(tile.core.left * self.scale[0]), round(tile.core.top * self.scale[1])]

    @contextlib.contextmanager
    def naming(self, tile: Tile) -> Iterator[None]:
        """Lets an error in the block say which tile it was for."""
        try:
            yield
        except Exception as error:
            x, y = self.corner_of(tile)
            error.add_note(f"This was in the tile at x={x}, y={y} of {self.name}.")
            raise
