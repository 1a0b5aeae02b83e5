"""The class of every pixel of a slide, from annotations or from a label image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.reader import SlideReader
from cucim._warnings import warn
from cucim.pathology._batches.tensors import on_torch_stream, torch, upload
from cucim.pathology._door import CuImage, KeptSlide
from cucim.pathology._regions.annotations import Annotations, class_numbers, placed_on
from cucim.pathology._regions.annotations.drawing import Outlines
from cucim.pathology._regions.frames import Box
from cucim.pathology._regions.labels import (
    label_picture,
    label_view,
    read_labels,
    shape_at,
    whole_numbers,
)
from cucim.pathology._regions.patches import PatchSpec
from cucim.pathology._regions.slides import Locations, extent_of

from .classes import ClassNumbers

_POINTS_ON_A_SIDE, _PATCHES_AT_ONCE = 16, 4096
_OVERVIEW_PIXELS_IN_PATCH, _LONGEST_OVERVIEW = 32, 4096


@dataclass(frozen=True)
class Truth:
    """Where nothing is drawn, and outside the slide, the class is `unannotated`."""

    source: Outlines | NDArray[Any] | KeptSlide  # outlines have their class less `unannotated`
    spec: PatchSpec
    unannotated: int

    @classmethod
    def of(cls, slide: SlideReader, given: Any, classes: ClassNumbers, spec: PatchSpec) -> "Truth":
        name, unannotated = slide.described.path, classes.unannotated
        if isinstance(given, Annotations):
            given = placed_on(slide, given)
            places = class_numbers(given, classes.by_name)
            if others := sorted(it or "(none)" for it in set(given.classes[places == 0])):
                warn(f"the annotations of {name} in the classes {others} are left out")
            numbers = np.array([0, *classes.by_name.values()])[places[places > 0]] - unannotated
            polygons = given.polygons[places > 0]
            return cls(Outlines(polygons, numbers), spec, unannotated)
        picture = label_picture(given, spec.frame.extent, name, may_be_colours=False)
        if isinstance(picture, SlideReader):
            is_region = isinstance(given, CuImage) and not picture.address
            return cls(KeptSlide.of(given if is_region else picture), spec, unannotated)
        return cls(whole_numbers(picture, f"the label image of {name}"), spec, unannotated)

    @property
    def label_image(self) -> SlideReader | None:
        """Opened anew."""
        return self.source.open() if isinstance(self.source, KeptSlide) else None

    @property
    def extent(self) -> NDArray[np.int64]:
        return np.array(self.spec.frame.extent)

    @property
    def scale(self) -> NDArray[np.float64]:
        return np.array(self.spec.frame.scale)

    @property
    def size(self) -> int:
        return self.spec.size

    def fill(self, masks: torch.Tensor, locations: Locations, image: SlideReader | None) -> None:
        """`masks` is int64, (N, size, size). `image` is `label_image`, kept open."""
        gpu, source = masks.device.index, self.source
        if image is not None:
            masks.copy_(self._read(image, locations, gpu))
        elif not isinstance(source, Outlines):
            masks.copy_(upload(self._picked(source, locations, self.size), gpu))
        elif gpu is None:
            for mask, corner in zip(masks.numpy(), locations, strict=True):
                mask[:] = source.draw(corner, self.scale, mask.shape)
        else:
            with on_torch_stream(gpu):
                source.draw_on_gpu(locations, self.scale, self.size, masks.data_ptr())
        self._mark_unannotated(masks)

    def _mark_unannotated(self, masks: torch.Tensor) -> torch.Tensor:
        if not self.unannotated:
            return masks
        if isinstance(self.source, Outlines):
            return masks.add_(self.unannotated)
        return masks.masked_fill_(masks == 0, self.unannotated)

    def _read(self, image: SlideReader, locations: Locations, gpu: int | None) -> torch.Tensor:
        ratio = extent_of(image) / self.extent
        view = label_view(image, tuple(self.scale * ratio), gpu)
        reader = view.reader(locations * ratio, (self.size, self.size), len(locations))
        batch = reader.next_with_failures()
        assert batch
        pixels, _, failures = batch
        if failures:
            raise RuntimeError(next(iter(failures.values())))
        labels = torch.from_dlpack(pixels.dlpack(pixels.shape, is_versioned=False))[..., 0]
        if labels.is_floating_point() and labels.frac().ne(0).any():
            raise ValueError(f"{image.described.path} has values that are not integers")
        return labels

    def main_classes(self, locations: Locations, ignored: int | None) -> NDArray[np.int64]:
        """`commonest` of each patch, as an overview has it."""
        picture, found = self._overview(), []
        for piece in np.split(locations, range(_PATCHES_AT_ONCE, len(locations), _PATCHES_AT_ONCE)):
            samples = torch.from_numpy(self._picked(picture, piece, _POINTS_ON_A_SIDE)).long()
            found.append(commonest(self._mark_unannotated(samples), ignored).numpy())
        return np.concatenate(found)

    def _overview(self) -> Any:
        finest = self.spec.footprint.min() / _OVERVIEW_PIXELS_IN_PATCH
        shape = shape_at(self.extent, max(1, finest, self.extent.max() / _LONGEST_OVERVIEW))
        if isinstance(self.source, Outlines):
            return self.source.draw((0, 0), self.extent / shape[::-1], shape)
        if (image := self.label_image) is None:
            return self.source
        rows, columns = np.minimum(shape, extent_of(image)[::-1]).tolist()
        return read_labels(image, (rows, columns), Box(0, 0, rows, columns))

    def _picked(self, picture: Any, locations: Locations, side: int) -> NDArray[Any]:
        """The values at `side` by `side` points in each patch."""
        points = (np.arange(side) + 0.5) * (self.size / side * self.scale[:, None])
        sides = np.array(picture.shape[::-1])[:, None]
        indices = np.floor((locations[..., None] + points) * (sides / self.extent[:, None]))
        is_inside = (indices >= 0) & (indices < sides)
        columns, rows = indices.clip(0, sides - 1).astype(np.intp).swapaxes(0, 1)
        values: NDArray[Any] = picture[rows[:, :, None], columns[:, None, :]]
        values *= is_inside[:, 1, :, None] & is_inside[:, 0, None, :]
        return values


def commonest(masks: torch.Tensor, ignored: int | None = None) -> torch.Tensor:
    """Of each mask; the lowest, where several are. It is `ignored` only if there is no other."""
    ordered = masks.flatten(1).to(torch.int32).sort().values
    counts = torch.searchsorted(ordered, ordered, right=True) - torch.searchsorted(ordered, ordered)
    if ignored is not None:
        counts.masked_fill_(ordered == ignored, 0)
    return ordered.gather(1, counts.argmax(dim=1, keepdim=True))[:, 0].long()
