"""The labels, masks and random choices of a dataset."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim.pathology._batches.tensors import device_of, torch, upload
from cucim.pathology._regions.annotations import Annotations, are_annotations, read_annotations
from cucim.pathology._regions.slides import Locations

from .classes import ClassNumbers
from .cohort import Cohort, Epoch
from .epochs import Draw, random_ways, turned
from .truth import Truth, commonest


class LabelledBatch(NamedTuple):
    pixels: torch.Tensor
    slides: torch.Tensor
    locations: torch.Tensor
    labels: torch.Tensor | None
    masks: torch.Tensor | None


@dataclass
class Training:
    seed: int = 0
    jitter: int = 0
    flips: bool = False
    axis_of_rows: int = 1  # in a batch's pixels
    makes_masks: bool = True
    labels: NDArray[Any] | None = None
    label_names: list[str] = field(default_factory=list)
    classes: ClassNumbers = field(default_factory=lambda: ClassNumbers({}))
    truths: dict[int, Truth] | None = None
    draw: Draw | None = None

    def plan_truths(
        self, cohort: Cohort, annotations: list[Any], classes: Any, unannotated: int
    ) -> None:
        given = [_read_if_annotations(it) for it in annotations]
        found = (it.class_names for it in given if isinstance(it, Annotations))
        names = sorted(itertools.chain(*found)) if classes is None else classes
        if (
            classes is None
            and not names
            and any(isinstance(it, Annotations) and len(it) for it in given)
        ):
            names = [""]  # where nothing has a class, all that is drawn is one
        self.classes, self.truths = ClassNumbers.of(names, unannotated), {}
        for number in np.flatnonzero(cohort.counts).tolist():
            slide, spec = cohort.members[number].slide.open(), cohort.members[number].spec
            self.truths[number] = Truth.of(slide, given[number], self.classes, spec)

    def plan_draws(self, cohort: Cohort, total: int | None, balance: str | None) -> None:
        slides, left_out = np.repeat(np.arange(len(cohort.counts)), cohort.counts), None
        if balance != "class":
            groups = slides if balance else np.zeros_like(slides)
        elif self.truths:
            left_out = self.classes.unannotated or None  # it is no class, so it has no share
            ignored = left_out if self.makes_masks else None
            parts = [it.main_classes(cohort.locations(n), ignored) for n, it in self.truths.items()]
            groups = np.concatenate(parts)
        elif self.labels is not None and self.labels.ndim == 1 and self.labels.dtype.kind == "i":
            groups = self.labels[slides]
        else:
            raise ValueError(
                "balance='class' needs annotations, or a class for each slide as labels"
            )
        self.draw = Draw.of(
            len(slides) if total is None else total, cohort.counts, groups, left_out
        )

    def epoch(self, cohort: Cohort, number: int) -> Epoch:
        """The same on every rank."""
        random = np.random.default_rng([self.seed, number, 0, 1])
        chosen = self.draw.patches(random) if self.draw else None

        def locations_of(slide: int) -> Locations:
            locations = cohort.locations(slide)[chosen[slide] if chosen else slice(None)]
            if not self.jitter:
                return locations
            spec = cohort.members[slide].spec
            reach = self.jitter * np.array(spec.frame.scale)
            last = np.floor(spec.frame.extent - spec.footprint)
            random = np.random.default_rng([self.seed, number, slide, 2])
            moved = locations + np.rint(random.uniform(-1, 1, locations.shape) * reach)
            # No patch is moved further out of the slide than it lies already.
            limits = np.minimum(locations, 0), np.maximum(locations, last)
            return moved.clip(*limits).astype(np.int64)

        return Epoch([*map(len, chosen)] if chosen else cohort.counts, locations_of)

    def finisher(self, cohort: Cohort, epoch: int, first_patch: int) -> Callable[..., Any]:
        """What completes each batch of one pass."""
        random = np.random.default_rng([self.seed, epoch, first_patch, 3])
        truths = self.truths or {}
        label_image = functools.lru_cache(cohort.open_slides)(lambda n: truths[n].label_image)

        def masks_of(slides: NDArray[Any], locations: Locations) -> torch.Tensor:
            size = truths[int(slides[0])].size
            shape, device = (len(slides), size, size), device_of(cohort.gpu)
            masks = torch.empty(shape, dtype=torch.int64, device=device)
            cuts = np.flatnonzero(np.diff(slides, prepend=-1, append=-1)).tolist()
            for start, end in itertools.pairwise(cuts):
                slide = int(slides[start])
                truths[slide].fill(masks[start:end], locations[start:end], label_image(slide))
            return masks

        def finish(batch: Any) -> Any:
            pixels, slides, locations = batch
            labels = (
                None if self.labels is None else upload(self.labels[slides.numpy()], cohort.gpu)
            )
            masks = None if self.truths is None else masks_of(slides.numpy(), locations.numpy())
            if masks is not None and not self.makes_masks:
                labels, masks = commonest(masks), None
            if self.flips:
                ways = random_ways(random)
                pixels = turned(pixels, ways, self.axis_of_rows)
                masks = None if masks is None else turned(masks, ways, 1)
            if labels is None and masks is None:
                return batch._replace(pixels=pixels)
            return LabelledBatch(pixels, slides, locations, labels, masks)

        return finish


def _read_if_annotations(given: Any) -> Any:
    """None stands for a slide with nothing drawn on it."""
    given = [] if given is None else given
    return read_annotations(given) if are_annotations(given) else given
