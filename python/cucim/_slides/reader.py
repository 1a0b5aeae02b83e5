"""An open slide. The public faces, the writer and pathology all read through this."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

from cucim import _native
from cucim._slides.description import Description
from cucim._slides.formats import open_slide
from cucim._slides.settings import apply_settings
from cucim._slides.slide import Slide
from cucim._slides.stores.remote import FILE_OBJECT
from cucim._slides.view import Channels, Pair, View, level_for, scale_for

Where = str | bytes | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class SlideReader:
    slide: Slide
    described: Description

    @classmethod
    def open(cls, path: Where) -> "SlideReader":
        apply_settings()
        given: Any = path
        is_file_object = hasattr(path, "read") and hasattr(path, "seek")
        where = given if is_file_object else os.fsdecode(given)
        slide = open_slide(where)
        return cls(slide, slide.describe(FILE_OBJECT if is_file_object else where))

    @classmethod
    def of_region(cls, pixels: _native.Pixels, described: Description) -> "SlideReader":
        if described.dims != "YXC":
            raise ValueError("only a single region can be cropped; index this one as an array")
        return cls(Slide(described.format, [pixels.as_level("a region")]), described)

    def side_image(self, name: str) -> "SlideReader":
        image = Slide(self.described.format, [self.slide.associated_images[name]()])
        return SlideReader(image, image.describe(self.described.path))

    def plane_indices(self, keywords: Mapping[str, int]) -> dict[str, int]:
        """The Z and T that `keywords` name. Axes that the image lacks are ignored, as in cuCIM."""
        lengths = self.slide.stack.lengths() if self.slide.stack else {}
        indices = {}
        for name, value in keywords.items():
            if len(name) != 1:
                raise ValueError(f"there is no argument {name!r}")
            axis, index = name.upper(), operator.index(value)
            if axis in lengths:
                if not 0 <= index < lengths[axis]:
                    raise ValueError(f"{axis} must be from 0 to {lengths[axis] - 1}, not {index}")
                indices[axis] = index
        return indices

    def spanned_axes(self, indices: Mapping[str, int]) -> dict[str, int]:
        """The axes of a volume that a read takes whole, and their lengths."""
        stack = self.slide.stack
        lengths = stack.lengths() if stack and stack.is_volume else {}
        return {axis: length for axis, length in lengths.items() if axis not in indices}

    def view(
        self,
        indices: Mapping[str, int],
        gpu: int | None,
        level: int = 0,
        mpp: float | Pair | None = None,
        channels: Channels | None = None,
        color_space: str | None = None,
    ) -> View:
        if mpp is not None and level != 0:
            raise ValueError("give either a level or mpp, which chooses the level itself")
        if channels is not None and color_space is not None:
            raise ValueError(
                "a colour profile is for all the channels; give either channels or color_space"
            )
        slide, described = self.slide, self.described
        scale = None if mpp is None else scale_for(mpp, described)
        number = level if scale is None else level_for(scale, described)
        view = View.of_level(slide, described, self._levels_at(indices), number, gpu)
        if scale is not None:
            view = view.scaled_to(scale)
        if channels is not None:
            view = view.with_channels(channels, described.stored_channel_names)
        return view if color_space is None else view.in_color_space(color_space, slide)

    def view_at_scale(self, scale: Pair, gpu: int | None) -> View:
        """The usual plane, with `scale` level-0 pixels in each of the result's."""
        view = self.view({}, gpu, level_for(scale, self.described))
        return view if scale == (1, 1) else view.scaled_to(scale)

    def preload(self, gpu: int, level: int) -> None:
        view = self.view({}, gpu, level)
        if not view.preloaded:
            self.slide.preloaded[view.level, gpu] = _native.preload(view.level, gpu)

    def _levels_at(self, indices: Mapping[str, int]) -> Sequence[_native.Level]:
        stack = self.slide.stack
        if not (stack and indices):
            return self.slide.levels
        return stack.levels_at(indices.get("Z", stack.usual_z), indices.get("T", 0))
