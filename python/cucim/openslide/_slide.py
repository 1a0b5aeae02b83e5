"""``OpenSlide``, and what it shares with ``ImageSlide``."""

import abc
import contextlib
import functools
import io
import operator
import os
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from cucim import _native
from cucim._slides.exchange import to_numpy
from cucim._slides.formats import UnknownFormat
from cucim._slides.reader import SlideReader
from cucim._slides.stores.opened_file import FileSet
from cucim._slides.stores.urls import without_secrets
from cucim._slides.thumbnails import read_thumbnail
from cucim._warnings import collecting_warnings, warn
from cucim.openslide._levels import list_levels
from cucim.openslide._properties import (
    PROPERTY_NAME_BACKGROUND_COLOR,
    list_properties,
    shares_profile,
    vendor_of,
)
from cucim.openslide.lowlevel import OpenSlideError, OpenSlideUnsupportedFormatError

Filename = str | bytes | os.PathLike[str]
Pair = tuple[int, int]

_MOST_PIXELS_FOR_THUMBNAIL = 1 << 25


def on_background(picture: Image.Image, properties: Mapping[str, str]) -> Image.Image:
    """As RGB, with the slide's background where it was transparent."""
    flat = Image.new(
        "RGB", picture.size, "#" + properties.get(PROPERTY_NAME_BACKGROUND_COLOR, "ffffff")
    )
    flat.paste(picture, mask=picture)
    flat.info.update(picture.info)
    return flat


class AbstractSlide(abc.ABC):
    """What `OpenSlide` and `ImageSlide` have in common."""

    _icc_profile: bytes | None = None

    @property
    @abc.abstractmethod
    def level_dimensions(self) -> tuple[Pair, ...]:
        """The (width, height) of each level, from the largest to the smallest."""

    @property
    @abc.abstractmethod
    def level_downsamples(self) -> tuple[float, ...]:
        """How many level-0 pixels one pixel of each level spans."""

    @property
    @abc.abstractmethod
    def properties(self) -> Mapping[str, str]:
        """The metadata, as text: the standard keys ``openslide.*``, and the vendor's."""

    @property
    @abc.abstractmethod
    def associated_images(self) -> Mapping[str, Image.Image]:
        """The label, macro and thumbnail by name, each read as RGBA when it is asked for."""

    @abc.abstractmethod
    def read_region(self, location: Pair, level: int, size: Pair) -> Image.Image:
        """An RGBA picture of `size` pixels of `level`, whose corner is at level 0's `location`.

        It is transparent outside the slide, and where the scanner stored nothing.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Let go of the file."""

    @property
    def level_count(self) -> int:
        """The number of levels."""
        return len(self.level_dimensions)

    @property
    def dimensions(self) -> Pair:
        """The (width, height) of level 0."""
        return self.level_dimensions[0]

    @property
    def color_profile(self) -> ImageCms.ImageCmsProfile | None:
        """The slide's colour profile, if it has one."""
        return ImageCms.getOpenProfile(io.BytesIO(self._icc_profile)) if self._icc_profile else None

    def get_best_level_for_downsample(self, downsample: float) -> int:
        """The smallest level that has enough detail for `downsample`."""
        return max(
            (n for n, it in enumerate(self.level_downsamples) if it <= downsample), default=0
        )

    def get_thumbnail(self, size: Pair) -> Image.Image:
        """The whole slide as an RGB picture that fits in `size`."""
        downsample = max(self.dimensions[0] / size[0], self.dimensions[1] / size[1])
        picture = self._whole(self.get_best_level_for_downsample(downsample), size)
        picture = on_background(picture, self.properties)
        picture.thumbnail(size, Image.Resampling.LANCZOS)
        return picture

    def set_cache(self, cache: "OpenSlideCache") -> None:  # noqa: B027  it is optional
        """Has no effect. ``CuImage.cache`` sets up the cache that all slides share."""

    def _whole(self, level: int, size: Pair) -> Image.Image:
        return self.read_region((0, 0), level, self.level_dimensions[level])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class OpenSlideCache:
    """It is accepted by `set_cache`, and has no effect."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity


class _LazyPictures(Mapping[str, Image.Image]):
    def __init__(self, names: frozenset[str], read: Callable[[str], Image.Image]) -> None:
        self._names, self._read = sorted(names), read

    def __getitem__(self, name: str) -> Image.Image:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@contextlib.contextmanager
def _openslide_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        is_unknown = isinstance(error, UnknownFormat) or str(error).startswith("cannot open")
        raise (OpenSlideUnsupportedFormatError if is_unknown else OpenSlideError)(
            str(error)
        ) from None


def _as_rgba(pixels: NDArray[Any]) -> Image.Image:
    pixels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    return picture.copy() if picture.mode == "RGBA" else picture.convert("RGBA")


class _Opened:
    """All that holds the file."""

    def __init__(self, filename: Filename) -> None:
        files = FileSet(os.fsdecode(filename), takes_whole_series=True)
        self.reader = reader = SlideReader.open_files(files)
        described = reader.described
        if described.spacing("X").unit == "millimeter" or described.typestr not in ("|u1", "<u2"):
            raise UnknownFormat(f"{described.path} is no slide that RGBA can hold; use CuImage")
        self.directories: list[_native.Directory] = []
        if "tiff" in described.sections:
            where = files.server.path if files.server else files.location
            self.directories = files.open(where, files.name).directories
        self.levels = list_levels(reader, self.directories)
        if self.levels[0].view.level.channel_count < len(described.stored_channel_names):
            warn(
                f"{described.path}: only the first of its channels is shown; CuImage reads them all"
            )
        self.peer = None
        if reader.slide.is_known_to_openslide and not files.server and find_spec("openslide"):
            import openslide

            self.peer = openslide.OpenSlide(os.fsencode(files.location))


class OpenSlide(AbstractSlide):
    """A whole-slide image, opened from a path or a URL. It may be used from many threads.

    Raises `OpenSlideUnsupportedFormatError` for a file that is missing or of no known format, and
    `OpenSlideError` for one that is damaged.
    """

    def __init__(self, filename: Filename) -> None:
        self._filename = filename
        with _openslide_errors():
            self._held: _Opened | None = _Opened(filename)
            self._icc_profile = self._opened.reader.slide.icc_profile()

    @classmethod
    def detect_format(cls, filename: Filename) -> str | None:
        """The name of the file's vendor, such as ``"aperio"``, or None if it cannot be opened."""
        with contextlib.suppress(RuntimeError, ValueError), collecting_warnings():
            return vendor_of(_Opened(filename).reader)
        return None

    @property
    def _opened(self) -> _Opened:
        if (held := self._held) is None:
            raise OpenSlideError(without_secrets(f"{os.fsdecode(self._filename)} is closed"))
        return held

    @property
    def level_dimensions(self) -> tuple[Pair, ...]:
        return tuple(level.size for level in self._opened.levels)

    @property
    def level_downsamples(self) -> tuple[float, ...]:
        return tuple(level.downsample for level in self._opened.levels)

    @property
    def properties(self) -> Mapping[str, str]:
        return self._properties

    @functools.cached_property
    def _properties(self) -> Mapping[str, str]:
        opened = self._opened
        if opened.peer:
            return MappingProxyType(dict(opened.peer.properties))
        with _openslide_errors():
            return MappingProxyType(
                list_properties(opened.reader, opened.levels, opened.directories)
            )

    @property
    def associated_images(self) -> Mapping[str, Image.Image]:
        return _LazyPictures(self._opened.reader.described.associated_images, self._side_image)

    def _side_image(self, name: str) -> Image.Image:
        with _openslide_errors():
            (level,) = list_levels(self._opened.reader.side_image(name), [])[:1]
            picture = _as_rgba(level.read((0, 0), level.size)[0])
        if self._icc_profile and shares_profile(self._opened.reader, name):
            picture.info["icc_profile"] = self._icc_profile
        return picture

    def read_region(self, location: Pair, level: int, size: Pair) -> Image.Image:
        opened, (width, height) = self._opened, map(operator.index, size)
        x, y = map(operator.index, location)
        if min(width, height) < 0:
            raise OpenSlideError(f"a region cannot be {width} x {height} pixels")
        if not (width and height and 0 <= operator.index(level) < len(opened.levels)):
            return Image.new("RGBA", (width, height))
        if opened.peer:
            return _read_by_peer(opened.peer, (x, y), level, (width, height))
        with _openslide_errors():
            pixels, gaps = opened.levels[level].read((x, y), (width, height))
        picture = _as_rgba(pixels)
        for left, top, across, down in gaps:
            picture.paste((0, 0, 0, 0), (left, top, left + across, top + down))
        if self._icc_profile:
            picture.info["icc_profile"] = self._icc_profile
        return picture

    def _whole(self, level: int, size: Pair) -> Image.Image:
        """A large level is not held in memory at once."""
        width, height = self.level_dimensions[level]
        if width * height <= _MOST_PIXELS_FOR_THUMBNAIL:
            return super()._whole(level, size)
        channels = self._opened.levels[0].view.level.channel_count
        with _openslide_errors():
            pixels = read_thumbnail(self._opened.reader, (2 * size[0], 2 * size[1]), None)
        return _as_rgba(to_numpy(pixels)[0, ..., :channels])

    def close(self) -> None:
        self._held = None

    def __reduce__(self) -> tuple[Any, ...]:
        address = self._opened.reader.address
        assert address
        return type(self), (address.location,)

    def __repr__(self) -> str:
        return without_secrets(f"{type(self).__name__}({self._filename!r})")


def _read_by_peer(peer: Any, location: Pair, level: int, size: Pair) -> Image.Image:
    import openslide

    try:
        return peer.read_region(location, level, size)
    except openslide.OpenSlideError as error:
        raise OpenSlideError(str(error)) from None
