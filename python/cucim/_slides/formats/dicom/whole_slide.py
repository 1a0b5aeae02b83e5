"""A DICOM slide: instances of one series, each a level or a side image."""

import functools

from cucim._native import Level
from cucim._slides.formats.dicom.instance import Instance
from cucim._slides.formats.dicom.tiling import Tiling
from cucim._slides.slide import Slide, Stack, pixel_spacings, positive_number

_SIDE_IMAGES = {"LABEL": "label", "OVERVIEW": "macro", "THUMBNAIL": "thumbnail"}


def _level(tilings: list[Tiling], label: str, z: int) -> Level:
    """Each optical path gives channels. One that several instances have is taken from the first."""
    first = tilings[0]
    fill = 255 if first.first.header.SamplesPerPixel == 3 else 0
    paths = {name: (it, n) for it in reversed(tilings) for n, name in enumerate(it.paths)}
    planes = [paths[name][0].plane(paths[name][1], z, fill) for name in _path_names(tilings)]
    return Level(
        f"{first.first.file.name}, {label}", first.size, first.first.frame_size, fill, planes
    )


def _path_names(tilings: list[Tiling]) -> list[str | None]:
    return list(dict.fromkeys(name for tiling in tilings for name in tiling.paths))


def _side_image(instance: Instance, name: str) -> Level:
    return _level([Tiling([instance])], name, 0)


def open_whole_slide(instances: list[Instance]) -> Slide:
    concatenations: dict[object, list[Instance]] = {}
    side_images = {}
    for instance in instances:
        name = _SIDE_IMAGES.get(instance.header.ImageType[2])
        if name and len(instances) > 1:
            side_images[name] = functools.partial(_side_image, instance, name)
        else:
            concatenations.setdefault(
                instance.header.get("ConcatenationUID") or instance, []
            ).append(instance)
    by_size: dict[tuple[int, int], list[Tiling]] = {}
    for tiling in map(Tiling, concatenations.values()):
        by_size.setdefault(tiling.size, []).append(tiling)
    if not by_size:
        raise ValueError(f"{instances[0].file.name}: the slide has side images, but no level")
    pyramid = [by_size[size] for size in sorted(by_size, reverse=True)]
    base = pyramid[0][0]

    @functools.cache
    def levels_at(z: int, t: int) -> list[Level]:
        # Smaller levels often have one focal plane alone.
        return [_level(it, f"level {n}", min(z, it[0].depth - 1)) for n, it in enumerate(pyramid)]

    optics = (base.first.header.get("OpticalPathSequence") or [{}])[0]
    y, x = base.first.measures().get("PixelSpacing") or (None, None)
    return Slide(
        format="dicom",
        levels=levels_at(0, 0),
        stack=Stack(base.depth, 1, levels_at) if base.depth > 1 else None,
        associated_images=side_images,
        channel_names=_path_names(pyramid[0]),
        spacings=pixel_spacings(x, y, scale=1000),
        magnification=positive_number(optics.get("ObjectiveLensPower")),
        icc_profile=lambda: optics.get("ICCProfile"),
        sections={"dicom": base.first.section()},
    )
