"""The tree of tagged values in a VSI file, which describes its stacks."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from cucim import _native
from cucim._slides.formats.signs import VSI_ROOT, VSI_SIGNATURE

_LIST, _FIELD = struct.Struct("<4s4xqI4x"), struct.Struct("<IiII")
_HAS_INDEX, _IS_LIST, _IS_INLINE = 1 << 27, 1 << 28, 1 << 30
_MOST_FIELDS, _MOST_VALUE_BYTES = 1 << 20, 1 << 16


class Field(NamedTuple):
    """Its value is read when it is asked for."""

    source: _native.Source
    index_in_list: int = 0
    offset: int = VSI_ROOT
    length: int | None = None  # None for a list of fields

    def each(self, tag: int | None = None) -> Iterator["Field"]:
        """The fields of this list that have `tag`."""
        if self.length is not None:
            return
        mark, step, count = _LIST.unpack(self.source.read(self.offset, _LIST.size))
        if mark != VSI_SIGNATURE or (count := count & 0x0FFFFFFF) > _MOST_FIELDS:
            raise ValueError(f"its list of fields at byte {self.offset} is damaged")
        for _ in range(count):
            at = self.offset + step
            stored = self.source.read(at, _FIELD.size + 4) if step > 0 else b""
            flags, own_tag, following, length = _FIELD.unpack_from(stored)
            if tag in (None, own_tag):
                index = int.from_bytes(stored[-4:], "little") if flags & _HAS_INDEX else 0
                start = at + _FIELD.size + 4 * bool(flags & _HAS_INDEX)
                is_list = flags & _IS_LIST and flags & 0xFFFFFF <= 2
                place = (
                    (start, None)
                    if is_list
                    else (at + 12, 4)
                    if flags & _IS_INLINE
                    else (start, length)
                )
                yield Field(self.source, index, *place)
            if not following or following == step:
                return
            step = following

    def find(self, *path: int) -> "Field":
        """The first at that path of tags; or else one with no value."""
        if not path:
            return self
        found = (it.find(*path[1:]) for it in self.each(path[0]))
        return next((it for it in found if it.length != 0), Field(self.source, length=0))

    def _content(self) -> bytes:
        return self.source.read(self.offset, min(self.length or 0, _MOST_VALUE_BYTES))

    def numbers(self, code: str) -> list[float]:
        """`code` is their type, as `struct` names it."""
        return [it for (it,) in struct.iter_unpack(f"<{code}", self._content())]

    def integers(self) -> list[int]:
        return [*map(int, self.numbers("i"))]

    def text(self) -> str:
        return self._content().decode("utf-16-le", "replace").partition("\0")[0]
