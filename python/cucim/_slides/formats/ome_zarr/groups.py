"""The groups and arrays of a Zarr store, in either version."""

import json
from dataclasses import dataclass
from typing import Any

from cucim._slides.formats.ome_zarr.array import Array, Json, version_2, version_3
from cucim._slides.stores.folders import Folder

MARKS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")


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

    def listed_child(self, relative: Any) -> "Group":
        if child := self.child(relative):
            return child
        raise ValueError(f"the group {self._inside(relative)!r} is missing")

    def text(self, relative: str) -> bytes | None:
        return self.folder.text(self._inside(relative))

    def array(self, relative: Any) -> Array:
        path = self._inside(relative)
        metadata = _json(self.folder, path, "zarr.json" if self.version == 3 else ".zarray")
        if metadata is None:
            raise ValueError(f"the array {path!r} is missing; has the store been copied whole?")
        return (version_3 if self.version == 3 else version_2)(path, metadata)
