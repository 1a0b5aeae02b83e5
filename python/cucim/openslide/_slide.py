"""``OpenSlide``."""

import abc
import contextlib
import ctypes
import functools
import operator
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Generic, TypeVar

from PIL import Image

from cucim._slides.exchange import to_numpy
from cucim._slides.formats import UnknownFormat
from cucim._slides.reader import SlideReader
from cucim._slides.real_openslide import real_openslide
from cucim._slides.stores.opened_file import FileSet
from cucim._slides.stores.urls import without_secrets
from cucim._slides.thumbnails import read_thumbnail
from cucim._warnings import collecting_warnings, warn
from cucim.openslide._abstract import AbstractSlide, Filename, Pair
from cucim.openslide._cache import USUAL_BYTES, OpenSlideCache, Visits
from cucim.openslide._levels import is_colour, list_levels
from cucim.openslide._pictures import as_rgba
from cucim.openslide._properties import (
    list_properties,
    profile_of_side_image,
    usual_properties,
    vendor_of,
)
from cucim.openslide.lowlevel import OpenSlideError, OpenSlideUnsupportedFormatError

Value = TypeVar("Value")

_MOST_PIXELS_FOR_THUMBNAIL = 1 << 25


@contextlib.contextmanager
def _openslide_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        is_unknown = isinstance(error, UnknownFormat) or str(error).startswith("cannot open")
        raise (OpenSlideUnsupportedFormatError if is_unknown else OpenSlideError)(
            str(error)
        ) from None


@contextlib.contextmanager
def _peers_errors() -> Iterator[None]:
    try:
        yield
    except real_openslide().OpenSlideError as error:
        raise OpenSlideError(str(error)) from None


class _Opened:
    """All that holds the file."""

    def __init__(self, filename: Filename) -> None:
        if not isinstance(filename, str | bytes | os.PathLike):
            raise ctypes.ArgumentError(f"a file's name is needed, not {filename!r}")
        files = FileSet(os.fsdecode(filename), takes_whole_series=True)
        self.reader = reader = SlideReader.open_files(files)
        described = reader.described
        if described.spacing("X").unit == "millimeter" or described.typestr not in ("|u1", "<u2"):
            raise UnknownFormat(f"{described.path} is no slide that RGBA can hold; use CuImage")
        self.levels = list_levels(reader)
        if len(described.stored_channel_names) > 1 and not is_colour(described):
            warn(
                f"{described.path}: only the first of its channels is shown; CuImage reads them all"
            )
        self.cache, self.visits = OpenSlideCache(USUAL_BYTES), Visits()

    @functools.cached_property
    def peer(self) -> Any:
        """OpenSlide's own handle, if it is installed and knows more about this slide than we do."""
        reader = self.reader
        if not (reader.slide.is_known_to_openslide and not reader.server and real_openslide()):
            return None
        assert reader.address
        if not all(it.is_current() for it in reader.address.files):
            raise OpenSlideError(f"{reader.address.name} has changed since it was opened")
        with _peers_errors():
            return real_openslide().OpenSlide(os.fsencode(reader.address.location))

    @functools.cached_property
    def usual_properties(self) -> dict[str, str]:
        return usual_properties(self.reader)

    @functools.cached_property
    def properties(self) -> dict[str, str]:
        if self.peer:
            return dict(self.peer.properties) | self.usual_properties
        with _openslide_errors():
            return list_properties(self.reader, self.levels)


class _Map(Mapping[str, Value], Generic[Value]):
    """It ends with its slide."""

    def __init__(self, slide: "OpenSlide") -> None:
        self._slide = slide

    @abc.abstractmethod
    def _names(self) -> Collection[str]: ...

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {dict(self)!r}>"


class _PropertyMap(_Map[str]):
    def _names(self) -> dict[str, str]:
        return self._slide._opened.properties

    def __getitem__(self, name: str) -> str:
        return self._slide._opened.usual_properties.get(name) or self._names()[name]


class _AssociatedImageMap(_Map[Image.Image]):
    def _names(self) -> list[str]:
        return sorted(self._slide._opened.reader.described.associated_images)

    def __getitem__(self, name: str) -> Image.Image:
        if name not in self:
            raise KeyError(name)
        reader, own = self._slide._opened.reader, self._slide._icc_profile
        with _openslide_errors():
            level = list_levels(reader.side_image(name))[0]
            picture = level.read((0, 0), level.size, None)
            if profile := profile_of_side_image(reader, name):
                picture.info["icc_profile"] = own if profile == own else profile
        return picture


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
            raise ctypes.ArgumentError(without_secrets(f"{os.fsdecode(self._filename)} is closed"))
        return held

    @property
    def level_dimensions(self) -> tuple[Pair, ...]:
        return tuple(level.size for level in self._opened.levels)

    @property
    def level_downsamples(self) -> tuple[float, ...]:
        return tuple(level.downsample for level in self._opened.levels)

    @property
    def properties(self) -> Mapping[str, str]:
        return _PropertyMap(self)

    @property
    def associated_images(self) -> Mapping[str, Image.Image]:
        return _AssociatedImageMap(self)

    def set_cache(self, cache: OpenSlideCache) -> None:
        if not isinstance(cache, OpenSlideCache):
            raise TypeError(f"an OpenSlideCache is needed, not {cache!r}")
        self._opened.cache = cache

    def read_region(self, location: Pair, level: int, size: Pair) -> Image.Image:
        opened, (width, height) = self._opened, map(operator.index, size)
        x, y = map(operator.index, location)
        if min(width, height) < 0:
            raise OpenSlideError(f"a region cannot be {width} x {height} pixels")
        if not (width and height and 0 <= operator.index(level) < len(opened.levels)):
            return Image.new("RGBA", (width, height))
        chosen, cache = opened.levels[level], opened.cache
        if opened.reader.slide.is_known_to_openslide and chosen.is_only_copied((x, y)):
            chosen = chosen.uncropped
        elif opened.peer:
            with _peers_errors():
                return opened.peer.read_region((x, y), level, (width, height))
        keeps = opened.visits.pays_to_keep(chosen, (x, y), (width, height), cache._capacity)
        with _openslide_errors():
            picture = chosen.read((x, y), (width, height), cache._tiles() if keeps else None)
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
        return as_rgba(to_numpy(pixels)[0, ..., :channels])

    def close(self) -> None:
        _ = self._opened  # which raises if it is closed already
        self._held = None

    def __reduce__(self) -> tuple[Any, ...]:
        address = self._opened.reader.address
        assert address
        return type(self), (address.location,)

    def __repr__(self) -> str:
        return without_secrets(f"{type(self).__name__}({self._filename!r})")
