"""The choices that every job shares, and the patches that they give for one slide."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._files import atomic_path
from cucim._jobs.inputs import Entry, find_slides
from cucim._jobs.names import file_name
from cucim._jobs.task import Assignment, Result
from cucim._slides.display import displayable
from cucim._slides.reader import SlideReader
from cucim._slides.registration_file import SUFFIX, Reference, RegistrationFile, is_registration
from cucim._slides.slide import pixel_sides
from cucim._slides.view import Channels
from cucim.pathology._batches.runs import Run, read_runs
from cucim.pathology._display.picture import draw_picture
from cucim.pathology._door import CuImage, as_slide
from cucim.pathology._regions.channels import channel_list, channel_order
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.grid import Grid
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._regions.masks import Mask
from cucim.pathology._regions.patches import Patching, PatchSpec
from cucim.pathology._regions.slides import Locations, patch_channel_names
from cucim.pathology._regions.tiler import TiledImage
from cucim.pathology._regions.tissue.overview import thumbnail_of

Named = str | os.PathLike[str]
Slides = Iterable[Named | CuImage] | Named | CuImage

_PICTURE_SIDE = 1024


@dataclass(frozen=True)
class Selection:
    """Which image of each file a job takes, and where in it."""

    mask: MaskChoice
    series: int | str | None
    override_mpp: float | None
    skips_damage: bool
    kind: str | None = None

    def __post_init__(self) -> None:
        if self.override_mpp is not None:
            pixel_sides(self.override_mpp)

    def entries(self, slides: Slides, output: Named) -> list[Entry]:
        listed = [slides] if isinstance(slides, str | os.PathLike | CuImage) else slides
        paths = (
            _path_of(it, Path(output)) if isinstance(it, CuImage) else os.fspath(it)
            for it in listed
        )
        return self.mask.assigned(
            find_slides(paths, self.mask.name, self.series, self.override_mpp, self.kind)
        )

    def parameters(self) -> dict[str, Any]:
        opening = {"series": self.series, "override_mpp": self.override_mpp, "kind": self.kind}
        return self.mask.parameters() | opening

    def mask_of(self, entry: Entry, slide: SlideReader, gpu: int | None) -> Mask | None:
        return self.mask.of_entry(entry).on(slide, gpu, self.skips_damage)

    def survey(self, entry: Entry, slide: SlideReader, gpu: int | None) -> "Survey":
        small = thumbnail_of(slide, _PICTURE_SIDE, gpu, self.skips_damage)
        return Survey(self.mask_of(entry, slide, gpu), displayable(small, slide.described))


def _path_of(image: CuImage, output: Path) -> str:
    """A job's records name files, so a warped slide is given one among the job's results."""
    slide = as_slide(image)
    if slide.address and is_registration(slide.address.location):
        return slide.address.location
    folder = (
        output.absolute()
        / "registrations"
        / (slide.address.fingerprint[:16] if slide.address else "")
    )
    if not (slide.unwarped and (moving := Reference.of(slide.unwarped[0].address, folder))):
        raise TypeError("a job takes the paths of slides, or slides that were warped from files")
    path = folder / (file_name(Entry(moving.location, "").stem) + SUFFIX)
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        size = slide.unwarped[0].described.level_sizes[0]
        with atomic_path(path) as draft:
            RegistrationFile(slide.unwarped[1], None, moving, size).write(draft)
    return str(path)


@dataclass(frozen=True)
class Survey:
    """What can be known of a slide before its patches are."""

    mask: Mask | None
    thumbnail: NDArray[np.uint8]


def agreed_spec(patching: Patching, work: Assignment, may_differ: bool) -> PatchSpec:
    """Unless they were chosen, its channels are in the folder's order."""
    spec = patching.on(work.slide)
    if patching.channels is not None:
        return spec
    names = _agreed_names(work, spec.channel_names, may_differ)
    return spec.with_channels_named(names, work.slide.described.path)


def agreed_image(
    work: Assignment,
    gpu: int | None,
    sampling: Sampling,
    channels: Channels | None,
    selection: Selection,
    may_differ: bool,
) -> TiledImage:
    """Likewise."""
    names = patch_channel_names(work.slide)
    if channels is None and len(work.slide.described.stored_channel_names) > 1:
        wanted = _agreed_names(work, names, may_differ)
        channels = channel_order(names, wanted, work.slide.described.path)
    image = TiledImage(work.slide, gpu, sampling, channel_list(channels), selection.skips_damage)
    image.check_takes_all_markers()
    return image


def _agreed_names(work: Assignment, names: tuple[str, ...], may_differ: bool) -> list[str]:
    """Those of the folder's first slide; or if slides `may_differ`, of the first that has these."""
    markers = repr(sorted(it.casefold() for it in names)).encode()
    question = "channels" + f"-{hashlib.sha256(markers).hexdigest()[:16]}" * may_differ
    return list(work.agreed(question, names))


@dataclass(frozen=True)
class Plan:
    """The patches of one slide."""

    assignment: Assignment
    spec: PatchSpec
    locations: Locations
    picture: bytes
    skips_damage: bool
    skipped: list[list[int]] = field(default_factory=list)

    @classmethod
    def of(cls, work: Assignment, spec: PatchSpec, survey: Survey, skips_damage: bool) -> "Plan":
        locations, extent = Grid.of(work.slide, spec, survey.mask).locations(), spec.frame.extent
        shown = survey.mask.picture(max(1, max(extent) / _PICTURE_SIDE)) if survey.mask else None
        picture = draw_picture(survey.thumbnail, shown, locations / extent, spec.footprint / extent)
        return cls(work, spec, locations, picture, skips_damage)

    def start_reading(self, batch_size: int) -> Iterator[Run]:
        """The sound patches."""
        if not len(self.locations):
            return iter(())
        slide, gpu, threads = self.assignment.slide, self.assignment.gpu, self.assignment.threads
        reader = self.spec.reader(slide, self.locations, gpu, batch_size, threads)
        return self._sound(read_runs(reader, 0, self.locations, None))

    def finish(self) -> Result:
        self.assignment.output(f"pictures/{self.assignment.name}.jpg").write_bytes(self.picture)
        count = len(self.locations) - len(self.skipped)
        return Result(count, self.skipped, {"patch_spec": self.spec.to_json()})

    def _sound(self, runs: Iterator[Run]) -> Iterator[Run]:
        done = 0
        for run in runs:
            if not run.damage:
                yield run
            elif self.skips_damage:
                self.skipped.extend(run.locations.tolist())
            else:
                raise RuntimeError(f"{run.damage}; --skip-damaged leaves such patches out")
            self.assignment.show(done := done + len(run), len(self.locations))
