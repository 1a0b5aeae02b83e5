"""The folder of an MRXS slide: its settings, its index, and the data files that this points to."""

import configparser
import os
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native

_MOST_SETTINGS_BYTES, _MOST_INDEX_BYTES = 1 << 20, 1 << 30
_INDEX_VERSION = b"01.02"


def _content_of(path: str, most_bytes: int) -> bytes:
    source = _native.open_file(os.fsencode(path))
    if source.size > most_bytes:
        raise ValueError(f"{path} is larger than the limit of {most_bytes} bytes")
    return source.read(0, source.size)


class SlideFolder:
    def __init__(self, path: str) -> None:
        self._path, self._sources = path, dict[int, _native.Source]()
        self.settings = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=")
        self.settings.optionxform = str  # type: ignore[assignment]
        text = _content_of(self._inside("Slidedat.ini"), _MOST_SETTINGS_BYTES)
        try:
            self.settings.read_string(text.decode("utf-8-sig", "replace"))
        except configparser.Error as error:
            raise ValueError(f"Slidedat.ini cannot be read: {error}") from None
        self.layers = self.settings["HIERARCHICAL"]
        self._index = _content_of(self._inside(self.layers["INDEXFILE"]), _MOST_INDEX_BYTES)
        heading = _INDEX_VERSION + self.settings["GENERAL"]["SLIDE_ID"].encode()
        if not self._index.startswith(heading):
            raise ValueError("its index is of another version, or of another slide")
        self._level_table, self._record_table = self._numbers(len(heading), 2)

    def _inside(self, name: str) -> str:
        if name != os.path.basename(name):
            raise ValueError(f"the name {name!r} leads out of its folder")
        return os.path.join(self._path, name)

    def _numbers(self, offset: int, count: int) -> tuple[int, ...]:
        if not 0 <= offset <= len(self._index) - 4 * count:
            raise ValueError("its index points beyond its end; is the file cut short?")
        return struct.unpack_from(f"<{count}i", self._index, offset)

    def _rows(self, table: int, number: int, width: int) -> NDArray[np.int64]:
        """Those of one list, which runs through linked pages."""
        (page,), pages, room = self._numbers(table + 4 * number, 1), [], len(self._index)
        while page:
            count, following = self._numbers(page, 2)
            if count < 0 or (room := room - 8 - 4 * width * count) < 0:
                raise ValueError("its index is damaged")
            pages.append(np.frombuffer(self._index, "<i4", count * width, page + 8))
            page = following
        return np.concatenate(pages, dtype=np.int64).reshape(-1, width)

    def source(self, number: int) -> _native.Source:
        if number not in self._sources:
            path = self._inside(self.settings["DATAFILE"][f"FILE_{number}"])
            self._sources[number] = _native.open_file(os.fsencode(path))
        return self._sources[number]

    def images_of(self, level: int) -> tuple[NDArray[Any], _native.TileStore]:
        """The number of each image on the slide's grid, and their bytes."""
        numbers, offsets, lengths, files = (rows := self._rows(self._level_table, level, 4)).T
        if not len(rows) or rows.min() < 0 or not lengths.all():
            raise ValueError(f"its index of level {level} is empty or damaged")
        used = np.unique(files)
        which = np.searchsorted(used, files)
        joined = _native.joined_files([self.source(it) for it in used.tolist()])
        return numbers, _native.listed_tiles(
            joined, which * _native.joined_pitch + offsets, lengths
        )

    def record(
        self, layer_name: str, value_name: str | None = None
    ) -> tuple[_native.Source, int, int] | None:
        """The file, offset and length of what is no level. With no name, a layer's first."""
        number = 0
        for layer in (f"NONHIER_{n}" for n in range(int(self.layers["NONHIER_COUNT"]))):
            is_it = self.layers[f"{layer}_NAME"] == layer_name
            for value in range(int(self.layers[f"{layer}_COUNT"])):
                if value_name in (self.layers[f"{layer}_VAL_{value}"], None) and is_it:
                    ((*unknown, offset, length, file),) = self._rows(
                        self._record_table, number, 5
                    ).tolist()
                    if any(unknown) or min(offset, length) < 0:
                        raise ValueError(f"its record of {layer_name} is of an unknown form")
                    return self.source(file), offset, length
                number += 1
        return None
