"""``CuImage``: a slide, or pixels that were read from one."""

import functools
import io
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._files import atomic_path
from cucim._slides import arguments, exchange, lazy_array
from cucim._slides.description import Description
from cucim._slides.devices import Device, gpu_ordinal
from cucim._slides.display import displayable
from cucim._slides.reader import SlideReader
from cucim._slides.stores.address import Address
from cucim._slides.stores.remote import FILE_OBJECT
from cucim._slides.thumbnails import read_thumbnail
from cucim._slides.view import Channels
from cucim._slides.volumes import read_volume
from cucim.clara._batches import Batches
from cucim.clara._properties import Properties
from cucim.clara._shared_state import SharedState

_NOTEBOOK_SIDE = 512


_Locations = NDArray[np.int64]


class CuImage(Properties, SharedState):
    """A whole-slide image, opened from `path`; or a region that was read from one.

    The format is found from the file's content. A slide may be read from many threads, and pickles
    as a reference to its file. A region goes to ``numpy.asarray``, ``cupy.asarray`` or
    ``torch.from_dlpack`` without a copy, and pickles as its pixels.

    `path` may also be an fsspec URL or a seekable binary file object, of which only the parts that
    are needed are read.

    Some files hold several scenes, whose names are in `series`. The argument `series` opens one of
    them, by its number or its name. `mpp` is the size of a level-0 pixel in micrometres, for a file
    that gives none or a wrong one. `kind` says what the values mean, in the same way.

    Raises ``ValueError`` if the file is missing, or is no image that can be read.
    """

    __slots__ = ("__dict__", "__weakref__", "_address", "_locations", "_pixels", "_reader")

    _reader: SlideReader | None
    _address: Address | None  # a region keeps its slide's, which it must not overwrite
    _pixels: _native.Pixels | None
    _locations: NDArray[np.int64] | None

    def __init__(
        self,
        path: str | bytes | os.PathLike[str] | IO[bytes],
        *,
        series: int | str | None = None,
        mpp: float | tuple[float, float] | None = None,
        kind: str | None = None,
    ) -> None:
        self._use(SlideReader.open(path, series, mpp, kind))

    def _use(self, reader: SlideReader) -> Self:
        self._reader, self._description, self._address = reader, reader.described, reader.address
        self._pixels = self._locations = None
        return self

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
        mpp_tolerance: float = 0,
        resample: str = "bilinear",
        channels: Channels | None = None,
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
        mpp_tolerance
            A level whose pixel size is within this share of `mpp` is read as it is. With 0.05, a
            slide scanned at 0.499 micrometres keeps its fine detail when 0.5 is asked for.
        resample
            ``"bilinear"``, the sharper ``"lanczos"``, or ``"nearest"``, which labels always get.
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
        arguments.refuse_openslide_order(size, level)
        slide = reader_of(self)
        describe, indices = slide.describe_region, slide.plane_indices(kwargs)
        gpu = gpu_ordinal(device, buf)
        look = functools.partial(
            slide.view,
            gpu=gpu,
            level=level,
            mpp=mpp,
            mpp_tolerance=mpp_tolerance,
            resample=resample,
            channels=channels,
            color_space=color_space,
        )
        view = look(indices)
        profile = slide.profile_of(view)
        size = arguments.as_size(size, view.whole_size)
        shape = (size[1], size[0], view.level.channel_count)
        batch_size = arguments.as_count("batch_size", batch_size) or 1
        locations = arguments.choose_locations(location, batch_size, drop_last, shuffle, seed)
        is_single = len(locations) == 1 and batch_size == 1

        def wrap(pixels: _native.Pixels, at: _Locations, **outer: int) -> CuImage:
            outer = {"N": len(at)} if batch_size > 1 else outer
            dims, whole_shape = "".join(outer) + "YXC", (*outer.values(), *shape)
            return _holding(
                pixels,
                describe(dims, whole_shape, view.scale, view.channels, profile),
                at,
                self._address,
            )

        if spanned := slide.spanned_axes(indices):
            if not is_single or buf is not None:
                raise ValueError(
                    f"name {' and '.join(spanned)} to read a volume in batches or into buf"
                )
            return wrap(read_volume(look, indices, spanned, locations, size), locations, **spanned)
        if buf is not None:
            buf = arguments.as_buffer(buf, gpu, self.typestr, shape, {len(locations), batch_size})
        workers = arguments.as_count("num_workers", num_workers)
        prefetch = arguments.as_count("prefetch_factor", prefetch_factor)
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
        described, gpu = self._description, gpu_ordinal(device)
        bounds = arguments.as_size(np.broadcast_to(size, 2), (1, 1))
        pixels = read_thumbnail(slide := reader_of(self), bounds, gpu)
        shape = pixels.shape[1:]
        scale = (described.shape[-2] / shape[1], described.shape[-3] / shape[0])
        return _holding(
            pixels,
            described.of_region("YXC", shape, scale, None, slide.profile_of(slide.view({}, None))),
            None,
            self._address,
        )

    def to_dask(
        self,
        level: int = 0,
        device: Device | str = "cpu",
        *,
        chunk_size: int = 2048,
        channels: Channels | None = None,
        **plane: int,
    ) -> Any:
        """A level as a lazy Dask array of (height, width, channels). It needs the extra ``dask``.

        Chunks are whole tiles, about `chunk_size` pixels on a side, and are NumPy or CuPy arrays
        as `device` says. `channels`, ``Z`` and ``T`` are as in `read_region`. Workers in other
        processes open the slide again, and raise if its file has changed.
        """
        if self._pixels:
            raise ValueError("a region is in memory already; give it to dask.array.from_array")
        return lazy_array.to_dask(reader_of(self), level, str(device), chunk_size, channels, plane)

    def preload(self, device: Device | str = "cuda", level: int = 0) -> None:
        """Keep a level's tiles in GPU memory until the slide is closed, so that reads need no file.

        JPEG and JPEG 2000 tiles stay compressed, in at most twice their bytes, and so do lossless
        tiles that are much smaller than their pixels. Others are kept decoded. If a tile cache is
        on, they count against its budget. Raises ``MemoryError``, and changes nothing, if they do
        not fit.
        """
        gpu = gpu_ordinal(device)
        if gpu is None:
            raise ValueError("tiles are preloaded to a GPU; the system's page cache serves the CPU")
        self._open_reader().preload(gpu, level)

    @property
    def icc_profile(self) -> bytes | None:
        """The slide's colour profile, if it has one. A region has none."""
        return None if self._pixels else self._open_reader().slide.icc_profile()

    @property
    def locations(self) -> NDArray[np.int64] | None:
        """The level-0 ``(x, y)`` of each region in a result, with shape (N, 2)."""
        return self._locations

    def associated_image(self, name: str = "", device: Device | str = "cpu") -> "CuImage":
        """Read the ``"label"``, ``"macro"`` or ``"thumbnail"``.

        A name that the file lacks gives the empty image, which is false.
        """
        if self._pixels or name not in self._open_reader().slide.associated_images:
            return _holding(None, Description())
        whole = image_of(self._open_reader().side_image(name))
        return whole.read_region(device=device)

    def save(self, path: str | bytes | os.PathLike[str], /) -> None:
        """Write a region of grey, RGB or RGBA pixels as a binary PPM file, which has no alpha."""
        if not self._pixels or self.dims != "YXC":
            raise RuntimeError("only a single region can be saved; call read_region first")
        if self._address:
            self._address.refuse_as_output(path)
        pixels = exchange.to_numpy(self._pixels)[0]
        height, width, channels = pixels.shape
        if pixels.dtype not in (np.uint8, np.uint16) or channels not in (1, 3, 4):
            raise ValueError(f"PPM cannot hold {channels} channels of {pixels.dtype}")
        rgb = np.broadcast_to(pixels[..., :3], (height, width, 3))
        with atomic_path(path) as draft, draft.open("wb") as file:
            file.write(f"P6\n{width} {height}\n{np.iinfo(pixels.dtype).max}\n".encode())
            file.write(rgb.astype(pixels.dtype.newbyteorder(">"), order="C").data)

    def close(self) -> None:
        """Let go of the file. Regions, and batch reads that have begun, stay usable."""
        reader, self._reader = self._reader, None
        if reader:
            reader.slide.preloaded.clear()

    @property
    def device(self) -> Device:
        """Where the pixels are. A slide says ``"cpu"``."""
        gpu = self._pixels.device if self._pixels else None
        return Device("cpu" if gpu is None else f"cuda:{gpu}")

    def _open_reader(self) -> SlideReader:
        reader = self._reader
        if reader is None:
            raise RuntimeError(f"{self.path} is closed" if self else "the image is empty")
        return reader

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if not self._pixels or self._pixels.device is not None:
            raise AttributeError("only a region in host memory has __array_interface__")
        return exchange.array_interface(self._pixels, self._description.shape)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self._pixels or self._pixels.device is None:
            raise AttributeError("only a region in GPU memory has __cuda_array_interface__")
        interface = exchange.array_interface(self._pixels, self._description.shape)
        return {**interface, "mask": None, "stream": None}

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
        return exchange.to_dlpack(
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
        if not (self._reader or (self._pixels and self.dims == "YXC")):
            return None
        from PIL import Image

        thumbnail = np.from_dlpack(self.thumbnail(_NOTEBOOK_SIDE, self.device), device="cpu")
        shown = displayable(thumbnail, self._description)
        Image.fromarray(shown if shown.shape[-1] == 3 else shown[..., 0]).save(
            png := io.BytesIO(), "PNG"
        )
        return png.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._pixels:
            array = exchange.to_numpy(self._pixels)
            state = (array, self._pixels.device, self._description, self._locations)
            return _unpickle_region, state, self.__dict__
        if self.path == FILE_OBJECT:
            raise TypeError("a slide in a file object cannot be pickled; open its URL")
        if self:
            return _unpickle_slide, (type(self), self._address), self.__dict__
        return _holding, (None, self._description), self.__dict__


def reader_of(image: CuImage) -> SlideReader:
    """The engine's reader for an open slide, or for a single region."""
    if image._pixels:
        return SlideReader.of_region(image._pixels, image._description)
    return image._open_reader()


def image_of(reader: SlideReader) -> CuImage:
    return CuImage.__new__(CuImage)._use(reader)


def address_of(image: CuImage) -> Address | None:
    """Of a slide, or of the slide that a region was read from."""
    return image._address


def is_region(image: CuImage) -> bool:
    return image._pixels is not None


def description_of(image: CuImage) -> Description:
    """It is there even when the slide is closed."""
    return image._description


def _holding(
    pixels: _native.Pixels | None,
    description: Description,
    locations: NDArray[np.int64] | None = None,
    address: Address | None = None,
) -> CuImage:
    image = CuImage.__new__(CuImage)
    image._reader, image._pixels, image._address = None, pixels, address
    image._description, image._locations = description, locations
    return image


def _unpickle_slide(kind: type[CuImage], address: Address) -> CuImage:
    return kind.__new__(kind)._use(SlideReader.reopen(address))


def _unpickle_region(array: NDArray[Any], gpu: int | None, *attributes: Any) -> CuImage:
    pixels = _native.Pixels(np.require(array, requirements=["C", "W"]))
    return _holding(pixels if gpu is None else pixels.copy_to(gpu), *attributes)
