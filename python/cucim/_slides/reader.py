"""An open slide. The public faces, the writer and pathology all read through this."""

import contextlib
import functools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from cucim import _native
from cucim._slides.description import Description
from cucim._slides.formats import open_slide
from cucim._slides.kinds import Kind
from cucim._slides.registration_file import Reference, RegistrationFile, is_registration
from cucim._slides.settings import apply_settings
from cucim._slides.slide import Slide, pixel_sides
from cucim._slides.stores.address import Address
from cucim._slides.stores.opened_file import FileSet
from cucim._slides.stores.remote import FILE_OBJECT, Server
from cucim._slides.view import Channels, Pair, View, filter_called, level_for, level_near, scale_for
from cucim._slides.warping import Warp
from cucim._warnings import collecting_warnings, warn

Where = str | bytes | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class SlideReader:
    slide: Slide
    described: Description
    address: Address | None = None  # None for pixels in memory
    server: Server | None = None
    unwarped: "tuple[SlideReader, Warp] | None" = None  # what a warped slide was made of

    @classmethod
    def open(
        cls,
        path: Where,
        series: int | str | None = None,
        mpp: float | Pair | None = None,
        kind: str | None = None,
    ) -> "SlideReader":
        given: Any = path
        is_file_object = hasattr(path, "read") and hasattr(path, "seek")
        files = FileSet(given if is_file_object else os.fsdecode(given))
        sides = None if mpp is None else pixel_sides(mpp)
        return cls.open_files(files, series, sides, None if kind is None else Kind.called(kind))

    @classmethod
    def reopen(cls, address: Address) -> "SlideReader":
        """The same slide, in any process. Raises ValueError if its files have changed."""
        if address.location == FILE_OBJECT:
            raise TypeError("a slide in a file object cannot be opened again; open its URL")
        with collecting_warnings():  # they were given when it was first opened
            again = cls.open_files(
                FileSet(address.location), address.series, address.mpp, address.kind
            )
        again = again.warped(address.warp) if address.warp else again
        assert again.address
        address.check_same_slide(again.address)
        described = replace(again.described, path=address.name)
        return replace(
            again, described=described, address=replace(again.address, name=address.name)
        )

    @classmethod
    def open_files(
        cls,
        files: FileSet,
        series: int | str | None = None,
        mpp: Pair | None = None,
        kind: Kind | None = None,
    ) -> "SlideReader":
        apply_settings()
        if is_registration(files.location):
            return cls._open_registered(files, series, mpp).of_kind(kind)
        slide, names = open_slide(files, series)
        if slide.orientation != 1:
            warn(
                f"{files.name} has Orientation {slide.orientation}, which is not applied: "
                "pixels come as they are stored, and are mirrored or turned against the "
                "intended picture"
            )
        described = slide.describe(files.name, names)
        address = files.address(series, mpp)
        described = described.with_pixel_size(mpp) if mpp else described
        return cls(slide, described, address, files.server).of_kind(kind)

    @classmethod
    def open_referred(cls, reference: Reference | None, file: str) -> "SlideReader":
        """The slide that the registration in `file` was made with."""
        for place in reference.places(Path(file).absolute().parent) if reference else ():
            if reference and not is_registration(place):
                found = cls.open(place, reference.series, reference.mpp, reference.kind)
                if found.address and found.address.fingerprint == reference.fingerprint:
                    return found
        raise ValueError(
            f"{file} was made with {reference.location if reference else 'pixels in memory'}, "
            "which is gone or has changed; give the slide to load_registration"
        )

    @classmethod
    def _open_registered(
        cls, files: FileSet, series: int | str | None, mpp: Pair | None
    ) -> "SlideReader":
        if series:
            raise ValueError(f"{files.name} is a registration, which has one series")
        files.note(files.location)
        saved = RegistrationFile.read(files.location)
        moving = cls.open_referred(saved.moving, files.location)
        grid = saved.warp.grid._replace(pixel_size=mpp) if mpp else saved.warp.grid
        files.may_read(moving.address)
        opened = moving.warped(replace(saved.warp, grid=grid))
        described = replace(opened.described, path=files.name)
        return replace(opened, described=described, address=files.address(series, mpp))

    @classmethod
    def of_region(cls, pixels: _native.Pixels, described: Description) -> "SlideReader":
        if described.dims != "YXC":
            raise ValueError("only a single region can be cropped; index this one as an array")
        levels, profile = [pixels.as_level("a region")], described.region_profile
        return cls(Slide(described.format, levels, icc_profile=lambda: profile), described)

    @functools.cached_property
    def _profile(self) -> bytes | None:
        with contextlib.suppress(ValueError):  # pixels can be read without it
            return self.slide.icc_profile()
        return None

    def profile_of(self, view: View) -> bytes | None:
        """The colour profile of the pixels that `view` gives."""
        is_whole = view.channels in (None, tuple(range(len(self.described.stored_channel_names))))
        return self._profile if is_whole and not view.colour_table else None

    @functools.cached_property
    def describe_region(self) -> Callable[..., Description]:
        """`Description.of_region`, remembered, because a loop asks the same for every patch."""
        return functools.lru_cache(8)(self.described.of_region)

    def side_image(self, name: str) -> "SlideReader":
        self._begin_read()
        level = self.slide.associated_images[name]()
        kind = Kind.RGB if level.stored_channel_count in (3, 4) else Kind.NUMBERS
        return self.showing(Slide(self.described.format, [level], kind=kind))

    def of_kind(self, kind: Kind | None) -> "SlideReader":
        """As if it had been opened with `kind`."""
        if kind is None:
            return self
        if self.unwarped:  # since labels are not blended
            again = self.unwarped[0].of_kind(kind).warped(self.unwarped[1])
            described = replace(again.described, path=self.described.path)
            address = self.address and replace(self.address, kind=kind)
            return replace(again, described=described, address=address)
        if not self.address:  # a region's description is not its slide's
            kind.check_fits(len(self.described.stored_channel_names), self.described.path)
            return replace(self, described=replace(self.described, kind=kind, is_kind_certain=True))
        seen_anew = self._as(self.slide.of_kind(kind, self.described.path))
        return replace(seen_anew, address=replace(self.address, kind=kind))

    def with_planes_as_channels(self) -> "SlideReader":
        return self._as(self.slide.with_planes_as_channels()) if self.slide.stack else self

    def _as(self, slide: Slide) -> "SlideReader":
        """The same image seen in another way, with what the user has said of it."""
        described = slide.describe(self.described.path, self.described.series)
        mpp = self.address and self.address.mpp
        return replace(
            self, slide=slide, described=described.with_pixel_size(mpp) if mpp else described
        )

    def warped(self, warp: Warp) -> "SlideReader":
        """This slide on another's grid."""
        shown = self.showing(warp.applied_to(self.slide, self.described))
        address = self.address and replace(self.address, warp=warp)
        return replace(shown, address=address, unwarped=(self, warp))

    def showing(self, other: Slide) -> "SlideReader":
        """Another image of the same files."""
        return replace(
            self, slide=other, described=other.describe(self.described.path), unwarped=None
        )

    def plane_indices(self, keywords: Mapping[str, int]) -> dict[str, int]:
        """The Z and T that `keywords` name. A flat slide ignores them, as in cuCIM."""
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
            elif lengths and index:
                raise ValueError(
                    f"{self.described.path} has no axis {axis}; its axes are {self.described.dims}"
                )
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
        mpp_tolerance: float = 0,
        resample: str = "bilinear",
    ) -> View:
        if mpp is not None and level != 0:
            raise ValueError("give either a level or mpp, which chooses the level itself")
        if channels is not None and color_space is not None:
            raise ValueError(
                "a colour profile is for all the channels; give either channels or color_space"
            )
        self._begin_read()
        slide, described, levels = self.slide, self.described, self.levels_at(indices)
        scale = None if mpp is None else scale_for(mpp, described)
        filter_called(resample)
        near = scale and level_near(scale, mpp_tolerance, described)
        if isinstance(near, int) and near < len(levels):
            level, scale = near, None
        number = level if scale is None else min(level_for(scale, described), len(levels) - 1)
        view = View.of_level(slide, described, levels, number, gpu)
        if scale is not None:
            view = view.scaled_to(scale, resample)
        if channels is not None:
            view = view.with_channels(channels, described)
        return view if color_space is None else view.in_color_space(color_space, slide)

    def view_at_scale(self, scale: Pair, gpu: int | None, resample: str = "bilinear") -> View:
        """The usual plane, with `scale` level-0 pixels in each of the result's."""
        view = self.view({}, gpu, level_for(scale, self.described))
        return view if scale == (1, 1) else view.scaled_to(scale, resample)

    def preload(self, gpu: int, level: int) -> None:
        view = self.view({}, gpu, level)
        if not view.preloaded:
            self.slide.preloaded[view.level, gpu] = _native.preload(view.level, gpu)

    def _begin_read(self) -> None:
        if self.address:
            self.address.note_read()
        if self.server:
            self.server.begin_read()

    def levels_at(self, indices: Mapping[str, int]) -> Sequence[_native.Level]:
        stack = self.slide.stack
        if not (stack and indices):
            return self.slide.levels
        return stack.levels_at(indices.get("Z", stack.usual_z), indices.get("T", 0))
