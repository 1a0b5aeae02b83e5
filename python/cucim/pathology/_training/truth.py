"""The class of every pixel of a slide, from annotations or from a label image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.stores.address import Address
from cucim._warnings import warn
from cucim.clara._image import CuImage
from cucim.pathology._batches.tensors import on_torch_stream, torch, upload
from cucim.pathology._regions.annotations import Annotations, class_numbers, placed_on
from cucim.pathology._regions.annotations.drawing import Outlines
from cucim.pathology._regions.masks import label_picture, label_view, overview_of, overview_shape
from cucim.pathology._regions.slides import Locations, Sampling
from cucim.pathology._training.cohort import opened, source_of

_POINTS_ON_A_SIDE, _PATCHES_AT_ONCE = 16, 4096


@dataclass(frozen=True)
class Truth:
    """Outside the slide the class is 0."""

    source: Outlines | NDArray[Any] | Address | CuImage
    extent: NDArray[np.int64]
    scale: NDArray[np.float64]  # level-0 pixels in one of a patch's
    size: int
    overview_shape: tuple[int, int]

    @classmethod
    def of(cls, slide: CuImage, given: Any, classes: Sequence[str], sampling: Sampling) -> "Truth":
        source: Outlines | NDArray[Any] | Address | CuImage
        if isinstance(given, Annotations):
            numbers = class_numbers(given, classes)
            if others := sorted(set(given.classes[numbers == 0])):
                warn(f"the annotations of {slide.path} in the classes {others} are left out")
            source = Outlines(placed_on(slide, given).polygons[numbers > 0], numbers[numbers > 0])
        else:
            picture = label_picture(given, slide)
            dtype = np.dtype(picture.typestr) if isinstance(picture, CuImage) else picture.dtype
            if dtype.kind not in "biu":
                raise ValueError(f"the label image of {slide.path} has {dtype}, not integers")
            source = source_of(picture) if isinstance(picture, CuImage) else picture
        shape = overview_shape(slide, sampling.footprint(slide))
        extent, scale = np.array(slide.size("XY")), np.array(sampling.scale(slide))
        return cls(source, extent, scale, sampling.size, shape)

    @property
    def label_image(self) -> CuImage | None:
        """Opened anew."""
        return opened(self.source) if isinstance(self.source, Address | CuImage) else None

    def fill(self, masks: torch.Tensor, locations: Locations, image: CuImage | None) -> None:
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

    def _read(self, image: CuImage, locations: Locations, gpu: int | None) -> torch.Tensor:
        ratio = np.array(image.size("XY")) / self.extent
        view = label_view(image, tuple(self.scale * ratio), gpu)
        reader = view.reader(locations * ratio, (self.size, self.size), len(locations))
        batch = reader.next_with_failures()
        assert batch
        pixels, _, failures = batch
        if failures:
            raise RuntimeError(next(iter(failures.values())))
        return torch.from_dlpack(pixels.dlpack(pixels.shape, is_versioned=False))[..., 0]

    def main_classes(self, locations: Locations) -> NDArray[np.int64]:
        """The class that covers most of each patch, as an overview has it."""
        picture: Any
        if isinstance(self.source, Outlines):
            pixel = self.extent / self.overview_shape[::-1]
            picture = self.source.draw((0, 0), pixel, self.overview_shape)
        else:
            image = self.label_image
            picture = self.source if image is None else overview_of(image, self.overview_shape)
        pieces = np.split(locations, range(_PATCHES_AT_ONCE, len(locations), _PATCHES_AT_ONCE))
        samples = (self._picked(picture, piece, _POINTS_ON_A_SIDE) for piece in pieces)
        return np.concatenate([commonest(torch.from_numpy(it)).numpy() for it in samples])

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


def commonest(masks: torch.Tensor) -> torch.Tensor:
    """Of each mask; the lowest, where several are."""
    ordered = masks.flatten(1).to(torch.int32).sort().values
    counts = torch.searchsorted(ordered, ordered, right=True) - torch.searchsorted(ordered, ordered)
    return ordered.gather(1, counts.argmax(dim=1, keepdim=True))[:, 0].long()
