"""All that a header says, for metadata. It is parsed only if it is asked for."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

_TEXT_AND_NUMBERS = frozenset(
    re.findall(r"\w+", "AE AS CS DA DS DT FD FL IS LO LT SH SL SS ST TM UI UL US")
)


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """pydicom parses elements when they are used, and raises all kinds of error for bad ones."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, ValueError) and name in str(error):
            raise
        raise ValueError(f"{name}: the DICOM header cannot be used: {error}") from error


def _flattened(holder: Any) -> Iterator[tuple[str, str]]:
    for element in (it for it in holder if it.keyword and not isinstance(it.value, bytes)):
        name, value = element.keyword, element.value
        if element.VR == "SQ":
            for n, item in enumerate(value):
                yield from ((f"{name}[{n}].{key}", it) for key, it in _flattened(item))
        elif element.VR == "AT" and element.VM == 1:
            yield from ((f"{name}[{n}]", str(it)) for n, it in enumerate(divmod(value, 1 << 16)))
        elif element.VM > 1:
            yield from ((f"{name}[{n}]", str(it)) for n, it in enumerate(value))
        elif element.VM or element.VR in _TEXT_AND_NUMBERS | {"PN"}:
            yield name, "" if element.is_empty else str(value)


class Fields(Mapping[str, Any]):
    """The header's strings and numbers, as text. People's names are left out.

    `parse` gives pydicom's dataset. It must not hold the file, which a description outlives.
    """

    def __init__(self, name: str, parse: Callable[[], Any]) -> None:
        self._name, self._parse = name, parse

    @cached_property
    def _header(self) -> Any:
        return self._parse()

    @cached_property
    def _simple(self) -> dict[str, Any]:
        with blaming(self._name):
            header = self._header
            simple = (it for it in header.elements() if it.VR in _TEXT_AND_NUMBERS or it.VR is None)
            parsed = (header[it.tag] for it in simple if not it.tag.is_private)
            return {
                it.keyword: list(map(str, it.value))
                if it.VM > 1
                else ""
                if it.is_empty
                else str(it.value)
                for it in parsed
                if it.keyword and it.VR in _TEXT_AND_NUMBERS
            }

    def by_openslides_keys(self) -> dict[str, str]:
        """With the names, and with what is nested."""
        with blaming(self._name):
            holders = self._header.file_meta, self._header
            return {f"dicom.{key}": it for holder in holders for key, it in _flattened(holder)}

    def __getitem__(self, keyword: str) -> Any:
        return self._simple[keyword]

    def __iter__(self) -> Iterator[str]:
        return iter(self._simple)

    def __len__(self) -> int:
        return len(self._simple)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (self._simple,)
