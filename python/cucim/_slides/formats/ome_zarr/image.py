"""One multiscale image: its axes, levels, pixel size and channels."""

import functools
import json
from typing import Any
from xml.etree.ElementTree import Element

from cucim._native import Level
from cucim._slides.description import Spacing
from cucim._slides.formats import ome
from cucim._slides.formats.ome_zarr.array import Json
from cucim._slides.formats.ome_zarr.chunks import Chunks
from cucim._slides.formats.ome_zarr.groups import Group
from cucim._slides.formats.ome_zarr.transforms import Transform, axes_of, letters_of, transform_of
from cucim._slides.formats.own_note import with_note
from cucim._slides.formats.scales import with_true_scales
from cucim._slides.kinds import Colour, Kind, names_markers
from cucim._slides.slide import Frame, Slide, Stack, colour_of, positive_number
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
_MOST_LEVELS = 64


class Image:
    def __init__(
        self, group: Group, multiscale: Json, name: str = "", is_listed_as_labels: bool = False
    ) -> None:
        self.group, self._multiscale, self._datasets = group, multiscale, multiscale["datasets"]
        self.name = name or str(multiscale.get("name") or "")
        self._has_labels = is_listed_as_labels or "image-label" in group.attributes
        self._axes = axes_of(multiscale)
        self._letters = letters_of(self._axes)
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

    @functools.cached_property
    def _transforms(self) -> list[Transform]:
        return [transform_of(it, self._multiscale, self._letters) for it in self._datasets]

    @property
    def _note(self) -> Json:
        notes = self._multiscale.get("metadata")
        return dict(notes.get("anycim", {})) if isinstance(notes, dict) else {}

    def _spacings(self) -> dict[str, Spacing]:
        (scale, _, is_complete), name, found = self._transforms[0], self.group.folder.name, {}
        if not is_complete:
            warn(f"{name}: only scales and translations are understood, so it has no pixel size")
            return {}
        for letter, axis in zip(self._letters, self._axes, strict=True):
            table, unit = (
                (_SECONDS_IN_UNIT, "second") if letter == "T" else (_MICRONS_IN_UNIT, "micrometer")
            )
            step, factor = positive_number(scale[letter]), table.get(axis.get("unit", ""))
            if step and factor and letter != "C":
                found[letter] = Spacing(step * factor, unit)
            elif axis.get("unit") and letter in "XY":
                warn(f"{name}: a scale of {step} {axis['unit']} is no pixel size")
        return found if {"X", "Y"} <= found.keys() else {}

    def _frame(self, spacings: dict[str, Spacing]) -> Frame:
        scale, translation, _ = self._transforms[0]
        x, y = (positive_number(scale[it]) or 1 for it in "XY")
        step = (spacings["X"].step, spacings["Y"].step) if spacings else (x, y)
        return Frame(step, (translation["X"] / x, translation["Y"] / y))

    def _check_levels_are_aligned(self) -> None:
        """Writers shift a level by half its pixel, to keep the centres. More is a move."""
        origin = self._transforms[0].translation
        for number, (scale, shift, _) in enumerate(self._transforms):
            if any(abs(shift[axis] - origin[axis]) > abs(scale[axis]) for axis in "XY"):
                warn(f"{self.group.folder.name}: the translation of level {number} is not applied")

    def _channels(self, in_xml: Element | None) -> list[tuple[str | None, Colour | None]]:
        """bioformats2raw makes up the names in `omero` where it has none, or leaves it out."""
        listed = (self.group.attributes.get("omero") or {}).get("channels") or []
        own = [
            (None if it.get("label") is None else str(it["label"]), colour_of(it.get("color")))
            for it in listed
        ]
        theirs = [] if in_xml is None else ome.channels_of(in_xml)
        if len(own) != len(theirs):
            return own or theirs
        return [
            (a if names_markers([a]) else b or a, c or d)
            for (a, c), (b, d) in zip(own, theirs, strict=True)
        ]

    def _kind(self, in_xml: Element | None) -> Kind | None:
        samples = (
            [] if in_xml is None else [it.get("SamplesPerPixel") for it in in_xml.iter("Channel")]
        )
        is_rgb = samples == ["3"] and self.base.length("C") == 3
        return Kind.LABELS if self._has_labels else Kind.RGB if is_rgb else None

    def _icc_profile(self) -> bytes | None:
        path = self._note.get("icc_profile")
        return self.group.text(path) if path else None

    def open(self, in_xml: Element | None = None, **fields: Any) -> Slide:
        """`in_xml` describes the same image, in bioformats2raw's OME-XML."""
        name, base = self.group.folder.name, self.base
        pyramid = [base, *map(self._chunks, self._datasets[1:])]
        scales = [it.scale for it in self._transforms]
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
        channels, spacings = self._channels(in_xml), self._spacings()
        label_notes = self.group.attributes.get("image-label") or {}
        slide = Slide(
            format="ome-zarr",
            levels=levels_at(0, 0),
            stack=stack if stack.lengths() else None,
            kind=self._kind(in_xml),
            channel_names=[label for label, _ in channels],
            channel_colours=[colour for _, colour in channels],
            label_notes={
                it: label_notes[it] for it in ("colors", "properties") if it in label_notes
            },
            spacings=spacings or ({} if in_xml is None else ome.spacings_of(in_xml)),
            frame=self._frame(spacings),
            icc_profile=self._icc_profile,
            raw_metadata=json.dumps(self.group.attributes),
            sections={
                "ome-zarr": {"name": self.name, "path": self.group.path, "axes": self._letters}
            },
            **fields,
        )
        stated = [positive_number(it["X"] / (scales[0]["X"] or 1)) for it in scales]
        return with_true_scales(with_note(slide, self._note), stated, name)
