"""One multiscale image: its axes, levels, pixel size and channels."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._native import Level
from cucim._slides.description import Spacing
from cucim._slides.formats.ome_zarr.array import Json
from cucim._slides.formats.ome_zarr.chunks import Chunks
from cucim._slides.formats.ome_zarr.groups import Group
from cucim._slides.formats.scales import with_true_scales
from cucim._slides.slide import Slide, Stack, colour_of, positive_number
from cucim._slides.stores.sampling import MOST_LOCAL_FILES
from cucim._warnings import warn

_MICRONS_IN_UNIT = {"picometer": 1e-6, "angstrom": 1e-4, "nanometer": 1e-3, "millimeter": 1e3}
_MICRONS_IN_UNIT |= {"centimeter": 1e4, "meter": 1e6, "inch": 25400.0}
_MICRONS_IN_UNIT |= dict.fromkeys(["micrometer", "micrometre", "micron", "um", "µm", "μm"], 1.0)
_SECONDS_IN_UNIT = {
    "microsecond": 1e-6,
    "millisecond": 1e-3,
    "second": 1.0,
    "minute": 60.0,
    "hour": 3600.0,
}
_LETTERS_BY_TYPE = {"time": "T", "channel": "C"}
_MOST_LEVELS = 64


def _letters(axes: Sequence[Json]) -> str:
    """By name where the names are the usual ones, and otherwise by type and order."""
    letters = "".join(str(axis.get("name", "")).upper() for axis in axes)
    if len(letters) != len(axes) or not {"X", "Y"} <= set(letters) <= set("TCZYX"):
        spaces = iter("XYZ")
        found = [
            next(spaces, "?")
            if axis.get("type") == "space"
            else _LETTERS_BY_TYPE.get(axis.get("type", ""), "C")
            for axis in reversed(axes)
        ]
        letters = "".join(reversed(found))
    if len(set(letters)) != len(axes) or not {"X", "Y"} <= set(letters) <= set("TCZYX"):
        raise ValueError(f"the axes {[axis.get('name') for axis in axes]} are not supported")
    return letters


def _transform(holder: Json, kind: str, count: int) -> NDArray[np.float64]:
    found = [it[kind] for it in holder.get("coordinateTransformations") or () if it["type"] == kind]
    return np.array(found[0] if found else [kind == "scale"] * count, float).reshape(count)


class Image:
    def __init__(self, group: Group, multiscale: Json, name: str = "") -> None:
        self.group, self._multiscale = group, multiscale
        self.name = name or str(multiscale.get("name") or "")
        axes = multiscale.get("axes") or list("tczyx")  # versions before 0.3 have all five
        self._axes: list[Json] = [{"name": it} if isinstance(it, str) else it for it in axes]
        self._letters, self._datasets = _letters(self._axes), multiscale["datasets"]
        if not 0 < len(self._datasets) <= _MOST_LEVELS:
            raise ValueError(
                f"an image must have 1 to {_MOST_LEVELS} levels, not {len(self._datasets)}"
            )

    def _chunks(self, dataset: Json) -> Chunks:
        array = self.group.array(dataset["path"])
        if len(array.shape) != len(self._letters):
            raise ValueError(
                f"the array {array.path!r} has {len(array.shape)} axes, not {len(self._letters)}"
            )
        return Chunks(self.group.folder, array, self._letters)

    @functools.cached_property
    def base(self) -> Chunks:
        return self._chunks(self._datasets[0])

    @property
    def magnification(self) -> float | None:
        """OME-Zarr has no field for it, so this is where our own writer puts it."""
        notes = self._multiscale.get("metadata")
        own = notes.get("anycim", {}) if isinstance(notes, dict) else {}
        return positive_number(own.get("magnification"))

    def _along(self, holder: Json, kind: str = "scale") -> dict[str, float]:
        return dict(
            zip(self._letters, _transform(holder, kind, len(self._letters)).tolist(), strict=True)
        )

    def _spacings(self) -> dict[str, Spacing]:
        own, shared, found = self._along(self._datasets[0]), self._along(self._multiscale), {}
        for letter, axis in zip(self._letters, self._axes, strict=True):
            table, unit = (
                (_SECONDS_IN_UNIT, "second") if letter == "T" else (_MICRONS_IN_UNIT, "micrometer")
            )
            step, factor = (
                positive_number(own[letter] * shared[letter]),
                table.get(axis.get("unit", "")),
            )
            if step and factor and letter != "C":
                found[letter] = Spacing(step * factor, unit)
            elif axis.get("unit") and letter in "XY":
                warn(f"{self.group.folder.name}: a scale of {step} {axis['unit']} is no pixel size")
        return found if {"X", "Y"} <= found.keys() else {}

    def _check_levels_are_aligned(self) -> None:
        """Writers shift a level by half its pixel, to keep the centres. More is a move."""
        origin = self._along(self._datasets[0], "translation")
        for number, dataset in enumerate(self._datasets):
            shift, scale = self._along(dataset, "translation"), self._along(dataset)
            if any(abs(shift[axis] - origin[axis]) > abs(scale[axis]) for axis in "XY"):
                warn(f"{self.group.folder.name}: the translation of level {number} is not applied")

    def open(self, **fields: Any) -> Slide:
        name, base = self.group.folder.name, self.base
        pyramid = [base, *map(self._chunks, self._datasets[1:])]
        scales = [self._along(dataset) for dataset in self._datasets]
        self._check_levels_are_aligned()
        # The smallest level shows the whole slide in few chunks.
        for chunks in dict.fromkeys([base, pyramid[-1]]):
            self.group.folder.note_parts(chunks.array.some_keys(MOST_LOCAL_FILES // 2))

        def index_in(level: int, axis: str, index: int) -> int:
            """Like a location, Z and T count level 0's planes, of which a level may have fewer."""
            length, full = pyramid[level].length(axis), base.length(axis)
            if length == full:
                return index
            stated = positive_number(scales[level][axis] / (scales[0][axis] or 1)) or 1
            return min(int(index / (stated if stated > 1 else full / length)), length - 1)

        @functools.lru_cache(16)
        def levels_at(z: int, t: int) -> list[Level]:
            return [
                chunks.level(f"{name}, level {n}", index_in(n, "Z", z), index_in(n, "T", t))
                for n, chunks in enumerate(pyramid)
            ]

        stack = Stack(base.length("Z"), base.length("T"), levels_at)
        channels = (self.group.attributes.get("omero") or {}).get("channels") or []
        slide = Slide(
            format="ome-zarr",
            levels=levels_at(0, 0),
            stack=stack if stack.lengths() else None,
            channel_names=[it.get("label") and str(it["label"]) for it in channels],
            channel_colours=[colour_of(it.get("color")) for it in channels],
            spacings=self._spacings(),
            raw_metadata=json.dumps(self.group.attributes),
            sections={
                "ome-zarr": {"name": self.name, "path": self.group.path, "axes": self._letters}
            },
            **fields,
        )
        stated = [positive_number(it["X"] / (scales[0]["X"] or 1)) for it in scales]
        return with_true_scales(slide, stated, name)
