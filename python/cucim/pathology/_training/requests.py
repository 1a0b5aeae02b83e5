"""What a dataset's arguments ask of each of its slides."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cucim._jobs.inputs import Entry
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._saved import SavedPatches

from .listing import ListedSlide
from .matching import as_locations
from .members import Request


def check_against_saved(
    listed: Sequence[ListedSlide], size: int | None, sampling: Sampling
) -> None:
    """Saved patches have their geometry, and another must not be asked for in silence."""
    usual = asdict(Sampling())
    given = {name: it for name, it in asdict(sampling).items() if it != usual[name]}
    for saved in (it.source for it in listed if isinstance(it.source, SavedPatches)):
        saved.check_options(size=size, **given)


def requests_for(
    listed: Sequence[ListedSlide], mask: Any, locations: list[Any] | None
) -> list[Request]:
    if locations is not None and any(isinstance(it.source, SavedPatches) for it in listed):
        raise ValueError("saved patches have locations of their own")
    places = [None] * len(listed) if locations is None else map(as_locations, locations)
    return [Request(*it) for it in zip(listed, _masks_of(listed, mask), places, strict=True)]


def _masks_of(listed: Sequence[ListedSlide], mask: Any) -> list[MaskChoice]:
    """One that a CSV list gives to a slide comes first."""
    if isinstance(mask, list | tuple):
        if len(mask) != len(listed):
            raise ValueError(f"there are {len(mask)} masks for {len(listed)} slides")
        return [MaskChoice.of(it.own_mask or one) for it, one in zip(listed, mask, strict=True)]
    choice = MaskChoice.of(mask)
    entries = choice.assigned([Entry(it.path, it.own_mask or choice.name) for it in listed])
    return [choice.of_entry(it) for it in entries]
