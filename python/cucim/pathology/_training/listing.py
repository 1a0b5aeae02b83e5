"""The slides of a dataset, in the forms in which users have them."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from cucim._jobs import Outcome
from cucim._jobs.inputs import Entry, check_series_is_chosen, find_slides, holds_slides
from cucim._slides.reader import SlideReader
from cucim._slides.stores.urls import without_secrets
from cucim._warnings import warn
from cucim.pathology._door import CuImage, KeptSlide, is_slide_like
from cucim.pathology._saved import SavedPatches, is_saved, saved_in


class ListedSlide(NamedTuple):
    source: CuImage | Entry | SavedPatches

    @property
    def path(self) -> str:
        source = self.source
        return source.entry.path if isinstance(source, SavedPatches) else source.path

    @property
    def own_mask(self) -> str:
        """The one that a list gives it, if any."""
        return self.source.mask if isinstance(self.source, Entry) else ""

    def open(self) -> tuple[KeptSlide, SlideReader]:
        if isinstance(self.source, CuImage):  # which the user may have closed
            kept = KeptSlide.of(self.source)
            return kept, kept.open()
        slide = self.source.open()
        if isinstance(self.source, Entry):
            check_series_is_chosen(slide)
        return KeptSlide.of(slide), slide


def list_slides(given: Any) -> list[ListedSlide]:
    items = [given] if is_slide_like(given) or isinstance(given, Outcome) else given
    return [ListedSlide(it) for item in items for it in _sources_of(item)]


def _sources_of(item: Any) -> Iterator[CuImage | Entry | SavedPatches]:
    if isinstance(item, CuImage):
        yield item
    elif isinstance(item, Outcome) and (item.error or not item.patches):
        warn(f"there are no patches of {without_secrets(item.slide)}, which is left out")
    elif is_saved(item):
        yield SavedPatches.of(item)
    elif (saved := saved_in(item)) is not None:
        yield from saved
    elif holds_slides(path := os.fspath(item)):
        yield from find_slides([path], "")
    else:
        yield Entry(path, "")
