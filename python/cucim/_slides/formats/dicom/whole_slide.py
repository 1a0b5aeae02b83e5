"""One DICOM slide, from the tilings of its levels, optical paths and focal planes."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from cucim._native import Level
from cucim._slides.formats.dicom.fields import blaming
from cucim._slides.formats.dicom.instance import Instance, first_item, sides_of
from cucim._slides.formats.dicom.tiling import Tiling
from cucim._slides.formats.own_note import note_in, with_note
from cucim._slides.formats.scales import with_true_scales
from cucim._slides.kinds import Kind
from cucim._slides.slide import Slide, Stack, pixel_spacings, positive_number
from cucim._warnings import warn


class _Plane(NamedTuple):
    """One focal plane of one optical path."""

    tiling: Tiling
    path: int
    z: int

    @property
    def height(self) -> float | None:
        return self.tiling.heights[self.z]


_Paths = dict[str | None, list[_Plane]]  # the planes of a level, from the lowest up


def pixel_size(tiling: Tiling) -> tuple[float | None, float | None]:
    """In millimetres."""
    return sides_of(tiling.first.measures().get("PixelSpacing"))


def _planes_by_path(tilings: list[Tiling]) -> _Paths:
    """Files of one path and one height are copies, of which the longest is whole if any is."""
    kept: dict[str | None, dict[float | None, Tiling]] = {}
    for tiling in tilings:
        for name in tiling.paths:
            by_height = kept.setdefault(name, {})
            other = by_height.setdefault(tiling.heights[0], tiling)
            taken = by_height[tiling.heights[0]] = max(other, tiling, key=lambda it: it.byte_count)
            if len({it.first.header.get("SOPInstanceUID") for it in (other, tiling)}) > 1:
                warn(
                    f"{other.first.file.name} and {tiling.first.file.name} claim the same level, "
                    f"optical path and focal plane; only {taken.first.file.name} is read"
                )
    return {
        name: [
            _Plane(tiling, tiling.paths.index(name), z)
            for _, tiling in sorted(by_height.items(), key=lambda it: it[0] or 0)
            for z in range(tiling.depth)
        ]
        for name, by_height in kept.items()
    }


def _level(planes: list[_Plane], label: str) -> Level:
    first = planes[0].tiling
    if any(it.tiling.first.frame_size != first.first.frame_size for it in planes):
        raise ValueError(f"{first.first.file.name}: the optical paths differ in their tiles")
    fill = 255 if first.first.samples == 3 else 0
    stored = [tiling.plane(path, z, fill) for tiling, path, z in planes]
    return Level(
        f"{first.first.file.name}, {label}", first.size, first.first.frame_size, fill, stored
    )


def _same_plane(planes: list[_Plane], in_base: list[_Plane], z: int) -> _Plane | None:
    """Smaller levels often have fewer focal planes than level 0."""
    if z >= len(in_base):
        return None
    if len(planes) == len(in_base):
        return planes[z]
    if in_base[z].height is None or planes[0].height is None:
        return None if z else planes[0]
    return next((it for it in planes if it.height == in_base[z].height), None)


def _side_image(instance: Instance, name: str) -> Level:
    with blaming(instance.file.name):
        return _level(
            [planes[0] for planes in _planes_by_path([Tiling([instance])]).values()], name
        )


def _optics_of(instance: Instance) -> Any:
    return first_item(instance.header, "OpticalPathSequence")


def open_whole_slide(tilings: list[Tiling], side_images: Mapping[str, Instance]) -> Slide:
    """`tilings` run from the largest to the smallest."""
    pyramid = [
        _planes_by_path([*same]) for _, same in itertools.groupby(tilings, lambda it: it.size)
    ]
    base, name = pyramid[0], tilings[0].first.file.name
    for paths in [it for it in pyramid if not it.keys() >= base.keys()]:
        first = next(iter(paths.values()))[0].tiling.first
        if len(paths) == len(base) == 1:  # one path, whose name need not be the same
            paths.update(dict.fromkeys(base, next(iter(paths.values()))))
        else:
            warn(f"{first.file.name}: its level lacks some of the optical paths, and is left out")
            pyramid.remove(paths)

    @functools.lru_cache(64)
    def levels_at(z: int, t: int) -> list[Level]:
        found = ([_same_plane(paths[it], base[it], z) for it in base] for paths in pyramid)
        whole = [[it for it in planes if it] for planes in itertools.takewhile(all, found)]
        if not whole:
            raise ValueError(f"{name}: not every optical path has a plane at Z={z}")
        return [_level(planes, f"level {n}") for n, planes in enumerate(whole)]

    depth = max(map(len, base.values()))
    # With no Z named, a level that lacks the first plane shows the one that it has.
    usual = [[paths[it][0] for it in base] for paths in pyramid]
    levels = list(levels_at(0, 0))
    levels += [_level(usual[n], f"level {n}") for n in range(len(levels), len(usual))]
    tiling, steps = usual[0][0].tiling, [pixel_size(planes[0].tiling)[0] for planes in usual]
    optics = _optics_of(tiling.first)
    slide = Slide(
        format="dicom",
        levels=levels,
        stack=Stack(depth, 1, levels_at) if depth > 1 else None,
        associated_images={
            key: functools.partial(_side_image, instance, key)
            for key, instance in side_images.items()
        },
        kind=Kind.CHANNELS if len(base) > 1 else Kind.RGB if tiling.first.samples == 3 else None,
        channel_names=list(base),
        spacings=pixel_spacings(*pixel_size(tiling), scale=1000),
        magnification=positive_number(optics.get("ObjectiveLensPower")),
        icc_profile=lambda: optics.get("ICCProfile"),
        side_profile=lambda key: _optics_of(side_images[key]).get("ICCProfile"),
        all_fields=tiling.first.fields.by_openslides_keys,
        sections={"dicom": tiling.first.fields},
    )
    slide = with_note(slide, note_in(str(tiling.first.header.get("ImageComments") or "")))
    return with_true_scales(slide, [steps[0] and it and it / steps[0] for it in steps], name)
