"""Datasets as the first releases pickled them. Their slides are opened as they load."""

from dataclasses import fields
from types import SimpleNamespace
from typing import Any

from cucim._slides.stores.address import Address
from cucim.pathology._door import CuImage, KeptSlide, as_slide
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.grid import Grid
from cucim.pathology._regions.patches import Patching
from cucim.pathology._regions.slides import PixelKind

from .classes import ClassNumbers
from .cohort import Cohort, Skipped
from .dataset import PatchBatch, PatchDataset
from .members import Member
from .plan import Training
from .truth import Truth


class _OldDataset(PatchDataset):
    def __setstate__(self, state: dict[str, Any]) -> None:
        cohort = _cohort_of(state["_cohort"])
        training = _training_of(vars(state.get("_training", Training())), cohort)
        self.__dict__.update(state, _cohort=cohort, _training=training)
        self.__class__ = PatchDataset


def _cohort_of(old: Any) -> Cohort:
    layout, options = old.layout, dict(vars(old.layout.sampling))
    size, pads = options.pop("size"), getattr(layout, "pads", False)
    patching = Patching(size, Sampling(**options), layout.overlap, layout.min_tissue, pads)
    sources, members = getattr(old, "_sources", None), {}
    for number, plan in sorted(old._plans.items()):
        kept = KeptSlide(sources[number]) if sources else KeptSlide.of(as_slide(old.paths[number]))
        members[number] = Member(kept, patching.on(kept.open()), *plan)
    reading = old.gpu, old.open_slides, old.threads, old.preloads, old.skips
    return Cohort(old.paths, *reading, members, old.skipped)


def _training_of(old: dict[str, Any], cohort: Cohort) -> Training:
    training = Training(**{it.name: old[it.name] for it in fields(Training) if it.name in old})
    training.classes = ClassNumbers.of(old.get("class_names", [])[1:], 0)
    for number, truth in (training.truths or {}).items():
        source: Any = truth.source
        source = KeptSlide(source) if isinstance(source, Address | CuImage) else source
        old["truths"][number] = Truth(source, cohort.members[number].spec, 0)
    return training


OLD_CLASSES = {
    **dict.fromkeys(("Cohort", "Layout", "Sampling"), SimpleNamespace),
    **{it.__name__: it for it in (Grid, PatchBatch, PixelKind, Skipped)},
    "PatchDataset": _OldDataset,
}
