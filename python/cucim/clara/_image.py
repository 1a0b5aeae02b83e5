"""``CuImage``: a slide, or pixels that were read from one."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._files import atomic_path
from cucim.clara import _arguments, _exchange
from cucim.clara._batches import Batches
from cucim.clara._description import Description
from cucim.clara._formats import open_slide
from cucim.clara._formats.slide import Slide
from cucim.clara._properties import Properties
from cucim.clara.io import Device


class CuImage(Properties):
    """A whole-slide image, opened from `path`; or a region that was read from one.

    The format is found from the file's content. A slide may be read from many threads, and pickles
    as its path. A region goes to ``numpy.asarray``, ``cupy.asarray`` or ``torch.from_dlpack``
    without a copy, and pickles as its pixels.

    Raises ``ValueError`` if the file is missing, or is no image that can be read.
    """

    __slots__ = ("__dict__", "__weakref__", "_pixels", "_slide")

    _slide: Slide | None
    _pixels: _native.Pixels | None

    def __init__(self, path: str | bytes | os.PathLike[str]) -> None:
        self._slide = open_slide(path)
        self._pixels = None
        self._description = self._slide.describe(path)

    def read_region(
        self,
        location: Iterable[Any] = (),
        size: Iterable[int] = (),
        level: int = 0,
        num_workers: int = 0,
        batch_size: int = 1,
        drop_last: bool = False,
        prefetch_factor: int = 2,
        shuffle: bool = False,
        seed: int = 0,
        device: Device | str = "cpu",
        buf: Any = None,
        shm_name: str = "",
        **kwargs: int,
    ) -> Any:
        """Read one region, or many in batches.

        Parameters
        ----------
        location
            The top left corner ``(x, y)`` in level-0 pixels, or many: pairs, a flat run or an
            integer array. What lies outside the image is filled.
        size
            ``(width, height)`` in the level's own pixels. The default is the whole level.
        level
            The level of the pyramid; 0 is the largest.
        num_workers
            The threads that read. With 0, as many as the work and the machine allow.
        batch_size, drop_last
            The regions in each batch, and whether to leave out a last batch that is short.
        prefetch_factor
            The batches that are read ahead, at least.
        shuffle, seed
            Whether to take the locations in a random order, which `seed` fixes.
        device
            ``"cpu"``, ``"cuda"`` for the current GPU of either vendor, or ``"cuda:N"``.
        buf
            A contiguous array on `device` to fill. It holds either all the regions, or one batch,
            which each step of the iterator then overwrites.
        shm_name
            Has no effect, as in cuCIM.

        Returns
        -------
        A ``CuImage``; or, for several locations or a `batch_size` above 1, an iterator of them.

        Raises
        ------
        RuntimeError
            For a damaged tile, a closed slide, or a GPU that cannot be used.
        """
        _arguments.check_axis_keywords(kwargs)
        source = self._level(level)
        region_size = _arguments.as_size(size, whole=source.size)
        batch_size = _arguments.as_count("batch_size", batch_size) or 1
        locations = _arguments.as_locations(location)
        # An empty list of patches is no request for the first one.
        if not len(locations) and (
            isinstance(location, tuple) or (isinstance(location, list) and batch_size == 1)
        ):
            locations = np.zeros((1, 2), np.int64)
        is_single = len(locations) == 1 and batch_size == 1
        if shuffle:
            locations = np.random.default_rng(seed).permutation(locations)
        if drop_last:
            locations = locations[: len(locations) - len(locations) % batch_size]

        gpu = _arguments.gpu_ordinal(device, buf)
        region_shape = (region_size[1], region_size[0], source.channel_count)
        if buf is not None:
            counts = {len(locations), batch_size}
            buf = _arguments.as_buffer(buf, gpu, source.typestr, region_shape, counts)
        downsample = self._description.downsamples[level]
        reader = _native.Reader(
            source,
            _arguments.on_level(locations, downsample),
            region_size,
            gpu,
            batch_size,
            _arguments.as_count("num_workers", num_workers),
            _arguments.as_count("prefetch_factor", prefetch_factor),
            buf,
        )
        described = self._description

        def wrap(pixels: _native.Pixels) -> CuImage:
            dims, shape = ("NYXC", pixels.shape) if batch_size > 1 else ("YXC", region_shape)
            return _holding(pixels, described.of_region(dims, shape, downsample))

        batches = Batches(reader, -(-len(locations) // batch_size), wrap)
        return next(batches) if is_single else batches

    def associated_image(self, name: str = "", device: Device | str = "cpu") -> "CuImage":
        """Read the ``"label"``, ``"macro"`` or ``"thumbnail"``.

        A name that the file lacks gives the empty image, which is false.
        """
        images = {} if self._pixels else self._open_slide().associated_images
        if name not in images:
            return _holding(None, Description())
        side_image = Slide(self._description.format, [images[name]()])
        whole = _holding(None, side_image.describe(self.path))
        whole._slide = side_image
        return whole.read_region(device=device)

    def save(self, path: str | bytes | os.PathLike[str], /) -> None:
        """Write a region of grey, RGB or RGBA pixels as a binary PPM file, which has no alpha."""
        if not self._pixels or self.dims != "YXC":
            raise RuntimeError("only a single region can be saved; call read_region first")
        pixels = _exchange.to_numpy(self._pixels)[0]
        height, width, channels = pixels.shape
        if pixels.dtype not in (np.uint8, np.uint16) or channels not in (1, 3, 4):
            raise ValueError(f"PPM cannot hold {channels} channels of {pixels.dtype}")
        rgb = np.broadcast_to(pixels[..., :3], (height, width, 3))
        with atomic_path(path) as draft, draft.open("wb") as file:
            file.write(f"P6\n{width} {height}\n{np.iinfo(pixels.dtype).max}\n".encode())
            file.write(rgb.astype(pixels.dtype.newbyteorder(">"), order="C").data)

    def close(self) -> None:
        """Let go of the file. Regions, and batch reads that have begun, stay usable."""
        self._slide = None

    @property
    def device(self) -> Device:
        """Where the pixels are. A slide says ``"cpu"``."""
        gpu = self._pixels.device if self._pixels else None
        return Device("cpu" if gpu is None else f"cuda:{gpu}")

    def _open_slide(self) -> Slide:
        slide = self._slide
        if slide is None:
            raise RuntimeError(f"{self.path} is closed" if self else "the image is empty")
        return slide

    def _level(self, level: int) -> _native.Level:
        if self._pixels and self.dims != "YXC":
            raise ValueError("a batch cannot be cropped; index it as an array")
        levels = [self._pixels.as_level("a region")] if self._pixels else self._open_slide().levels
        if not 0 <= level < len(levels):
            raise ValueError(f"level must be from 0 to {len(levels) - 1}, not {level}")
        return levels[level]

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if not self._pixels or self._pixels.device is not None:
            raise AttributeError("only a region in host memory has __array_interface__")
        return _exchange.array_interface(self._pixels, self._description.shape)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self._pixels or self._pixels.device is None:
            raise AttributeError("only a region in GPU memory has __cuda_array_interface__")
        return {**_exchange.array_interface(self._pixels, self._description.shape), "stream": None}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        # Without this, NumPy would wrap a GPU region or a slide in an array of objects.
        if self._loaded_pixels().device is not None:
            raise TypeError("the pixels are on the GPU; use cupy.asarray or torch.from_dlpack")
        return np.asarray(self, dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        pixels = self._loaded_pixels()
        return _exchange.to_dlpack(pixels, self.ndim == 4, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._loaded_pixels().dlpack_device()

    def _loaded_pixels(self) -> _native.Pixels:
        if not self._pixels:
            raise TypeError("this image holds no pixels; call read_region")
        return self._pixels

    def __iter__(self) -> Iterator[Self]:
        """A region yields itself, so that one location can be treated like many."""
        self._loaded_pixels()
        return iter([self])

    def __bool__(self) -> bool:
        return self.is_loaded

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cucim.CuImage path:{self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._pixels:
            state = (_exchange.to_numpy(self._pixels), self._pixels.device, self._description)
            return _unpickle_region, state, self.__dict__
        if self:
            return type(self), (self.path,), self.__dict__
        return _holding, (None, self._description), self.__dict__


def _holding(pixels: _native.Pixels | None, description: Description) -> CuImage:
    image = CuImage.__new__(CuImage)
    image._slide, image._pixels, image._description = None, pixels, description
    return image


def _unpickle_region(array: NDArray[Any], gpu: int | None, description: Description) -> CuImage:
    pixels = _native.Pixels(np.require(array, requirements=["C", "W"]))
    return _holding(pixels if gpu is None else pixels.copy_to(gpu), description)
