"""The groups and arrays of a Zarr store, in either version."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from cucim._slides.formats.ome_zarr.array import Array, Json, version_2, version_3
from cucim._slides.stores.folders import Folder
from cucim._warnings import warn

MOST_IMAGES = 1 << 14
MARKS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")
_MOST_PROBES = 32


def _json(folder: Folder, path: str, name: str) -> Json | None:
    content = folder.text(f"{path}/{name}".lstrip("/"))
    if content is None:
        return None
    try:
        return dict(json.loads(content))
    except (RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{path}/{name} is no JSON object: {error}".lstrip("/")) from None


@dataclass(frozen=True)
class Group:
    folder: Folder
    version: int
    path: str
    attributes: Json  # OME's

    @classmethod
    def at(cls, folder: Folder, version: int, path: str = "") -> "Group | None":
        found = _json(folder, path, "zarr.json" if version == 3 else ".zattrs")
        if found is None:
            return None
        attributes = found.get("attributes", {}) if version == 3 else found
        return cls(folder, version, path, attributes.get("ome") or attributes)

    def _inside(self, relative: Any) -> str:
        parts = str(relative).split("/")
        # With "::", a name would be a chain of URLs.
        if (
            not parts[0]
            or ".." in parts
            or any(sign in str(relative) for sign in ("\\", "::", "\0"))
        ):
            raise ValueError(f"the path {relative!r} in its metadata leads out of the store")
        return "/".join(part for part in (self.path, *parts) if part not in ("", "."))

    def child(self, relative: Any) -> "Group | None":
        return Group.at(self.folder, self.version, self._inside(relative))

    def listed_children(self, listed: Iterable[Any]) -> Iterator["Group"]:
        """Those that are there. A plate lists wells that were never imaged."""
        missing = []
        for relative in listed:
            if child := self.child(relative):
                yield child
            else:
                missing.append(self._inside(relative))
            if len(missing) > MOST_IMAGES:
                raise ValueError(f"it lists more than the limit of {MOST_IMAGES} images")
        if missing:
            more = f" and {len(missing) - 1} more" if missing[1:] else ""
            warn(f"{self.folder.name} lists the group {missing[0]!r}{more}, but lacks it")

    def text(self, relative: str) -> bytes | None:
        return self.folder.text(self._inside(relative))

    def array(self, relative: Any) -> Array:
        path = self._inside(relative)
        metadata = _json(self.folder, path, "zarr.json" if self.version == 3 else ".zarray")
        if metadata is None:
            raise ValueError(f"the array {path!r} is missing; has the store been copied whole?")
        if self.version == 3:
            return version_3(path, metadata)
        array = version_2(path, metadata)
        return array if metadata.get("dimension_separator") else self._with_its_separator(array)

    def _with_its_separator(self, dotted: Array) -> Array:
        """Early writers nested their chunks in folders, and did not say so."""
        nested = replace(dotted, key_separator="/")
        for count in (1, _MOST_PROBES):
            for array in (dotted, nested):
                if self.folder.holds_any(array.some_keys(max(2, count))[:count]):
                    return array
        return nested if any(map(str.isdecimal, self.folder.names_in(dotted.path))) else dotted

    def members(self, relative: str) -> list[str]:
        """The names in a child group, by a listing or by the store's consolidated metadata."""
        if listed := self.folder.names_in(self._inside(relative)):
            return [it for it in listed if it not in MARKS and not it.startswith(".")]
        if self.version == 3:
            found = (_json(self.folder, self.path, "zarr.json") or {}).get("consolidated_metadata")
        else:
            found = _json(self.folder, self.path, "zmetadata") or _json(
                self.folder, self.path, ".zmetadata"
            )
        paths = (it.split("/") for it in (found or {}).get("metadata", ()))
        return sorted({it[1] for it in paths if it[0] == relative and it[1:]} - {*MARKS})
