"""``CuImage``: a slide, or pixels that were read from one."""

import functools
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._files import atomic_path
from cucim.clara import _arguments, _exchange, _notebook, _view
from cucim.clara._batches import Batches
from cucim.clara._description import Description
from cucim.clara._formats import open_slide
from cucim.clara._formats.remote import FILE_OBJECT
from cucim.clara._formats.slide import Slide
from cucim.clara._properties import Properties
from cucim.clara._settings import apply_settings
from cucim.clara._shared_state import SharedState
from cucim.clara._whole_reads import read_thumbnail, read_volume
from cucim.clara.io import Device


class CuImage(Properties, SharedState):
    """A whole-slide image, opened from `path`; or a region that was read from one.

    The format is found from the file's content. A slide may be read from many threads, and pickles
    as its path. A region goes to ``numpy.asarray``, ``cupy.asarray`` or ``torch.from_dlpack``
    without a copy, and pickles as its pixels.

    `path` may also be an fsspec URL or a seekable binary file object, of which only the parts that
    are needed are read.

    Raises ``ValueError`` if the file is missing, or is no image that can be read.
    """

    __slots__ = ("__dict__", "__weakref__", "_locations", "_pixels", "_slide")

    _slide: Slide | None
    _pixels: _native.Pixels | None
    _locations: NDArray[np.int64] | None

    def __init__(self, path: str | bytes | os.PathLike[str] | IO[bytes]) -> None:
        apply_settings()
        is_file_object = hasattr(path, "read") and hasattr(path, "seek")
        where: Any = path if is_file_object else os.fsdecode(cast(str, path))
        self._slide = open_slide(where)
        self._pixels = self._locations = None
        self._description = self._slide.describe(FILE_OBJECT if is_file_object else where)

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
        *,
        mpp: float | tuple[float, float] | None = None,
        channels: _view.Channels | None = None,
        color_space: str | None = None,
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
        mpp
            The pixel size to read at, in micrometres. It chooses the level and resamples it with
            antialiasing, and `size` is then in the result's pixels.
        channels
            The stored channels to read, by number or by name.
        color_space
            ``"srgb"`` applies the slide's colour profile, if it has one.
        **kwargs
            ``Z`` and ``T`` choose a focal plane and a time point. A volume gives the whole of an
            axis that is not named.

        Returns
        -------
        A ``CuImage``; or, for several locations or a `batch_size` above 1, an iterator of them.

        Raises
        ------
        RuntimeError
            For a damaged tile, a closed slide, or a GPU that cannot be used.
        """
        slide, described = self._as_slide(), self._description
        indices = _view.plane_indices(slide, kwargs)
        gpu = _arguments.gpu_ordinal(device, buf)
        look = functools.partial(
            _view.choose_view,
            slide,
            described,
            gpu=gpu,
            level=level,
            mpp=mpp,
            channels=channels,
            color_space=color_space,
        )
        view = look(indices)
        size = _arguments.as_size(size, view.whole_size)
        shape = (size[1], size[0], view.level.channel_count)
        batch_size = _arguments.as_count("batch_size", batch_size) or 1
        locations = _arguments.choose_locations(location, batch_size, drop_last, shuffle, seed)
        is_single = len(locations) == 1 and batch_size == 1

        def wrap(pixels: _native.Pixels, at: NDArray[np.int64], **outer: int) -> CuImage:
            outer = {"N": len(at)} if batch_size > 1 else outer
            dims, whole_shape = "".join(outer) + "YXC", (*outer.values(), *shape)
            return _holding(
                pixels, described.of_region(dims, whole_shape, view.scale, view.channel_names), at
            )

        if spanned := _view.spanned_axes(slide, indices):
            if not is_single or buf is not None:
                raise ValueError(
                    f"name {' and '.join(spanned)} to read a volume in batches or into buf"
                )
            return wrap(read_volume(look, indices, spanned, locations, size), locations, **spanned)
        if buf is not None:
            buf = _arguments.as_buffer(buf, gpu, self.typestr, shape, {len(locations), batch_size})
        workers = _arguments.as_count("num_workers", num_workers)
        prefetch = _arguments.as_count("prefetch_factor", prefetch_factor)
        reader = view.reader(locations, size, batch_size, workers, prefetch, buf)
        batches = Batches(reader, locations, batch_size, wrap)
        return next(batches) if is_single else batches

    def thumbnail(
        self, size: int | tuple[int, int] = 1024, device: Device | str = "cpu"
    ) -> "CuImage":
        """The whole slide, antialiased to fit `size`: the longer side, or ``(width, height)``.

        It keeps the slide's shape, is never larger than the slide, and needs little memory even if
        there is no pyramid.
        """
        described, gpu = self._description, _arguments.gpu_ordinal(device)
        bounds = _arguments.as_size(np.broadcast_to(size, 2), (1, 1))
        pixels = read_thumbnail(self._as_slide(), described, bounds, gpu)
        shape = pixels.shape[1:]
        scale = (described.shape[-2] / shape[1], described.shape[-3] / shape[0])
        return _holding(pixels, described.of_region("YXC", shape, scale, described.channel_names))

    def to_dask(
        self,
        level: int = 0,
        device: Device | str = "cpu",
        *,
        chunk_size: int = 2048,
        channels: _view.Channels | None = None,
        **plane: int,
    ) -> Any:
        """A level as a lazy Dask array of (height, width, channels). It needs the extra ``dask``.

        Chunks are whole tiles, about `chunk_size` pixels on a side, and are NumPy or CuPy arrays
        as `device` says. `channels`, ``Z`` and ``T`` are as in `read_region`. Workers in other
        processes open the slide by its path.
        """
        from cucim.clara._lazy_array import to_dask

        return to_dask(self, level, str(device), chunk_size, channels, plane)

    def preload(self, device: Device | str = "cuda", level: int = 0) -> None:
        """Keep a level's tiles in GPU memory until the slide is closed, so that reads need no file.

        JPEG tiles stay compressed, in at most twice their bytes; others are kept decoded. If a tile
        cache is on, they count against its budget. Raises ``MemoryError``, and changes nothing, if
        they do not fit.
        """
        gpu = _arguments.gpu_ordinal(device)
        if gpu is None:
            raise ValueError("tiles are preloaded to a GPU; the system's page cache serves the CPU")
        slide = self._open_slide()
        view = _view.choose_view(slide, self._description, {}, gpu, level)
        if not view.preloaded:
            slide.preloaded[view.level, gpu] = _native.preload(view.level, gpu)

    @property
    def icc_profile(self) -> bytes | None:
        """The slide's colour profile, if it has one. A region has none."""
        return None if self._pixels else self._open_slide().icc_profile()

    @property
    def locations(self) -> NDArray[np.int64] | None:
        """The level-0 ``(x, y)`` of each region in a result, with shape (N, 2)."""
        return self._locations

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
        slide, self._slide = self._slide, None
        if slide:
            slide.preloaded.clear()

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

    def _as_slide(self) -> Slide:
        if not self._pixels:
            return self._open_slide()
        if self.dims != "YXC":
            raise ValueError("only a single region can be cropped; index this one as an array")
        return Slide(self._description.format, [self._pixels.as_level("a region")])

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
        return _exchange.to_dlpack(
            pixels, self._description.shape, stream, max_version, dl_device, copy
        )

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

    def _repr_png_(self) -> bytes | None:
        """A notebook's picture of a slide or a single region."""
        if not (self._slide or (self._pixels and self.dims == "YXC")):
            return None
        thumbnail = self.thumbnail(_notebook.SIDE, self.device)
        return _notebook.as_png(np.from_dlpack(thumbnail, device="cpu"))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._pixels:
            array = _exchange.to_numpy(self._pixels)
            state = (array, self._pixels.device, self._description, self._locations)
            return _unpickle_region, state, self.__dict__
        if self.path == FILE_OBJECT:
            raise TypeError("a slide in a file object cannot be pickled; open its URL")
        if self:
            return type(self), (self.path,), self.__dict__
        return _holding, (None, self._description), self.__dict__


def _holding(
    pixels: _native.Pixels | None,
    description: Description,
    locations: NDArray[np.int64] | None = None,
) -> CuImage:
    image = CuImage.__new__(CuImage)
    image._slide, image._pixels = None, pixels
    image._description, image._locations = description, locations
    return image


def _unpickle_region(array: NDArray[Any], gpu: int | None, *attributes: Any) -> CuImage:
    pixels = _native.Pixels(np.require(array, requirements=["C", "W"]))
    return _holding(pixels if gpu is None else pixels.copy_to(gpu), *attributes)
