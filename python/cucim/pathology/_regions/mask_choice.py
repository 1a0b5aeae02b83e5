"""Whatever may be given as a mask. Every function and every job takes it through here."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cucim._jobs.inputs import Entry
from cucim._jobs.lists import BUILT_IN_MASKS
from cucim._slides.reader import SlideReader
from cucim._slides.stores.urls import is_url
from cucim.pathology._door import image_of
from cucim.pathology._fingerprints import fingerprint

from .annotations import GLASS, are_annotations, placed_on, read_annotations
from .focus import blurred_part, check_max_blur
from .labels import label_picture
from .masks import ArrayMask, LabelMask, Mask, OutlineMask, PartOfMask
from .named_files import files_named_after, is_folder_of_files
from .slides import extent_of, on_host
from .tissue import tissue_mask
from .tissue.finding import find_tissue
from .tissue.overview import read_overview

# What a job's entry has as its mask, where that is neither built in nor a file.
_GIVEN, _NOTHING_DRAWN = "given", "nothing drawn"
_SIDE_FOR_FOCUS = 2048


@dataclass(frozen=True)
class MaskChoice:
    source: Any  # a word, an absolute path, or an object
    classes: list[str] | None = None
    origin: str | None = None
    keep_pen: bool = False
    max_blur: float | None = None

    @classmethod
    def of(
        cls,
        mask: Any,
        classes: Iterable[str] | str | None = None,
        origin: str | None = None,
        keep_pen: bool = False,
        max_blur: float | None = None,
    ) -> "MaskChoice":
        if origin not in (None, "slide", "bounds"):
            raise ValueError(f"mask_origin must be slide or bounds, not {origin!r}")
        check_max_blur(max_blur)
        if mask is None or mask is tissue_mask:
            mask = "none" if mask is None else "tissue"
        elif isinstance(mask, str) and mask.lower() in BUILT_IN_MASKS:
            mask = mask.lower()
        elif isinstance(mask, str | os.PathLike) and not is_url(mask := os.fspath(mask)):
            mask = os.path.abspath(mask)
        classes = [classes] if isinstance(classes, str) else sorted(classes or ()) or None
        return cls(mask, classes, origin, keep_pen, max_blur)

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else _GIVEN

    def parameters(self) -> dict[str, Any]:
        """By the names of the commands' options."""
        content = f" {fingerprint(self.source)}" if self.name == _GIVEN else ""
        return {
            "mask": self.name + content,
            "mask_classes": self.classes,
            "mask_origin": self.origin,
            "keep_pen": self.keep_pen,
            "max_blur": self.max_blur,
        }

    def assigned(self, entries: Sequence[Entry]) -> list[Entry]:
        """Where it is a folder, each of the entries that have it gets its own file from there."""
        if os.path.isabs(self.name) and not os.path.exists(self.name):
            raise ValueError(
                f"--mask must be tissue, none, a file or a folder; there is no {self.name}"
            )
        if not is_folder_of_files(self.source):
            return list(entries)
        ours = [it.path for it in entries if it.mask == self.name]
        files = dict(zip(ours, files_named_after(ours, self.source), strict=True))
        return [it._replace(mask=files.get(it.path, it.mask) or _NOTHING_DRAWN) for it in entries]

    def of_entry(self, entry: Entry) -> "MaskChoice":
        return self if entry.mask == self.name else replace(self, source=entry.mask)

    def on(self, slide: SlideReader, gpu: int | None, past_damage: bool = False) -> Mask | None:
        """None for the whole slide."""
        mask = self._whole_on(slide, gpu, past_damage)
        if self.max_blur is None:
            return mask
        mask = mask or ArrayMask(extent_of(slide), np.ones((1, 1)))
        picture = mask.picture(max(1, mask.extent.max() / _SIDE_FOR_FOCUS))
        thumbnail = read_overview(slide, gpu, past_damage=True).pixels
        return PartOfMask(mask, ~blurred_part(slide, thumbnail, picture, self.max_blur, gpu))

    def _whole_on(self, slide: SlideReader, gpu: int | None, past_damage: bool) -> Mask | None:
        extent, name, source = extent_of(slide), slide.described.path, self.source
        if callable(source):
            made = MaskChoice.of(source(image_of(slide)), self.classes, self.origin, self.keep_pen)
            return made.on(slide, gpu, past_damage)
        if is_folder_of_files(source):
            (source,) = files_named_after([name], source)
        if self.name == _NOTHING_DRAWN:
            return ArrayMask(extent, np.zeros((1, 1)))
        if self.name not in BUILT_IN_MASKS and are_annotations(source):
            drawn = read_annotations(source, classes=self.classes, origin=self.origin)
            return OutlineMask(extent, placed_on(slide, drawn).polygons)
        if self.classes:
            raise ValueError(f"--mask-class needs annotations as the mask, and that is {self.name}")
        if self.name == "tissue":
            return ArrayMask(extent, find_tissue(slide, gpu, past_damage).mask(self.keep_pen))
        return None if self.name == "none" else _of_picture(source, extent, name)

    def on_array(self, extent: tuple[int, int]) -> Mask | None:
        """For an image that is no slide."""
        if self.name == "none":
            return None
        if self.name == "tissue" or callable(self.source):
            raise ValueError("the mask of an array must be a picture or annotations")
        if are_annotations(self.source):
            if (drawn := read_annotations(self.source)).origin == GLASS:
                raise ValueError("NDPA annotations need their slide: read_annotations(slide=...)")
            return OutlineMask(extent, drawn.polygons)
        if self.name != _GIVEN:
            return _of_picture(self.source, extent, "the array")
        if (values := on_host(self.source)).ndim != 2:
            raise ValueError(f"the mask of an array must be 2-D, not of shape {values.shape}")
        return ArrayMask(extent, values)


def _of_picture(source: Any, extent: Any, slide_name: str) -> Mask:
    picture = label_picture(source, extent, slide_name)
    if isinstance(picture, SlideReader):
        return LabelMask(extent, picture)
    return ArrayMask(extent, picture)
