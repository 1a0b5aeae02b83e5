"""Working out each slide's patches and stains, once, as a dataset is made."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from cucim._slides.reader import SlideReader
from cucim._slides.stores.urls import without_secrets
from cucim.pathology._batches.assembly import Restaining
from cucim.pathology._door import KeptSlide
from cucim.pathology._regions.grid import Grid
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._regions.patches import Patching, PatchSpec
from cucim.pathology._regions.slides import Locations, as_stained_slide
from cucim.pathology._saved import SavedPatches

from .listing import ListedSlide
from .stains import StainTarget

SLIDE_ERRORS = (OSError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Member:
    """One slide of a cohort."""

    slide: KeptSlide
    spec: PatchSpec
    patches: Grid | Locations
    restaining: Restaining | None

    @property
    def locations(self) -> Locations:
        return self.patches.locations() if isinstance(self.patches, Grid) else self.patches


class Request(NamedTuple):
    slide: ListedSlide
    mask: MaskChoice
    locations: Locations | None  # in place of a grid


@dataclass(frozen=True)
class Planner:
    patching: Patching
    stain: StainTarget | None
    skips: bool

    def members(self, requests: Sequence[Request], threads: int) -> list[Member | Exception]:
        """With the channels of the first. An error stands for a slide that is skipped."""
        with ThreadPoolExecutor(threads) as pool:
            found = list(pool.map(self._member_or_error, requests))
        first = next((it.spec for it in found if isinstance(it, Member)), None)
        return [
            self._like(first, it, request.slide.path) if first and isinstance(it, Member) else it
            for it, request in zip(found, requests, strict=True)
        ]

    def _like(self, first: PatchSpec, member: Member, path: str) -> Member:
        spec, name = member.spec, without_secrets(path)
        if spec.kind != first.kind:
            raise ValueError(f"{name} has {spec.kind}, and the first slide {first.kind}")
        if spec.size != first.size:
            raise ValueError(f"the patches of {name} have a size of {spec.size}, not {first.size}")
        if self.patching.channels is not None:
            return member
        return replace(member, spec=spec.with_channels_named(first.channel_names, name))

    def _member_or_error(self, request: Request) -> Member | Exception:
        try:
            return self._member(request)
        except SLIDE_ERRORS as error:
            if not self.skips:
                raise
            return error.with_traceback(None)

    def _member(self, request: Request) -> Member:
        kept, slide = request.slide.open()
        if self.stain:
            as_stained_slide(slide)
        member = Member(kept, *self._patches(request, slide), None)
        if not (self.stain and len(member.patches)):
            return member
        return replace(
            member, restaining=self.stain.fit_slide(slide, member.spec, member.locations)
        )

    def _patches(self, request: Request, slide: SlideReader) -> tuple[PatchSpec, Grid | Locations]:
        if isinstance(saved := request.slide.source, SavedPatches):
            channels = self.patching.channels
            spec = saved.spec if channels is None else saved.spec.with_channels(slide, channels)
            return spec, saved.locations
        spec = self.patching.on(slide)
        if request.locations is not None:
            return spec, request.locations
        return spec, Grid.of(slide, spec, request.mask.on(slide, None, self.skips))
