"""A folder of DICOM files, as archives hold them: sorted into slides, levels and side images."""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple

from cucim import _native
from cucim._slides.formats.dicom.fields import blaming
from cucim._slides.formats.dicom.instance import (
    Instance,
    first_item,
    may_hold_uid,
)
from cucim._slides.formats.dicom.tiling import Tiling
from cucim._slides.formats.dicom.whole_slide import open_whole_slide, pixel_size
from cucim._slides.formats.scales import NoReduction, Tiled, downsample_of
from cucim._slides.formats.signs import is_dicom
from cucim._slides.slide import Scenes, Slide
from cucim._slides.stores.opened_file import FileSet
from cucim._warnings import warn

_MOST_FILES = 4096
# Of two kinds with one name, the later is preferred.
_SIDE_IMAGES = {
    "LOCALIZER": "macro",
    "OVERVIEW": "macro",
    "LABEL": "label",
    "THUMBNAIL": "thumbnail",
}
_NEAR_ORIGIN = 0.05  # as a share of the slide's longer side


class _Scene(NamedTuple):
    tilings: list[Tiling]
    side_images: dict[str, Instance]


def _paths_in(folder: str, name: str) -> list[str]:
    try:
        names = sorted(it.name for it in os.scandir(folder) if it.is_file() and it.name[0] != ".")
    except OSError as error:
        raise ValueError(f"cannot open {name}: {error.strerror}") from None
    if len(names) > _MOST_FILES:
        raise ValueError(f"{name}: a slide's folder may hold {_MOST_FILES} files at most")
    return [os.path.join(folder, it) for it in names]


def _instance(files: FileSet, path: str, name: str) -> Instance:
    file = files.open(path, name)
    with blaming(file.name):
        return Instance(file)


def _instances(files: FileSet) -> tuple[list[Instance], list[str]]:
    """Those of slides, and the files that may be ones whose copying has only begun."""
    instances, blank = [], []
    for path in _paths_in(files.location, files.name):
        name = os.path.join(files.name, os.path.basename(path))
        source = _native.open_file(os.fsencode(path))
        if is_dicom(source):
            instances.append(_instance(files, path, name))
        elif name.lower().endswith(".dcm"):
            raise ValueError(f"{name} is empty or no DICOM file; has the folder been copied whole?")
        elif not source.read(0, 132).strip(b"\0"):
            blank.append(name)
    return [it for it in instances if it.is_whole_slide], blank


def _origin(tiling: Tiling) -> tuple[float, float] | None:
    """In millimetres on the glass."""
    origin = first_item(tiling.first.header, "TotalPixelMatrixOriginSequence")
    x, y = (origin.get(f"{axis}OffsetInSlideCoordinateSystem") for axis in "XY")
    return None if x is None or y is None else (float(x), float(y))


def _shows_the_same(tiling: Tiling, base: Tiling) -> bool:
    """Whether `tiling` is a plane, an optical path or a reduction of `base`."""
    pyramids = {it.first.header.get("PyramidUID") for it in (tiling, base)} - {None, ""}
    (step, _), (base_step, _) = pixel_size(tiling), pixel_size(base)
    here, there = _origin(tiling), _origin(base)
    is_elsewhere = (
        here and there and math.dist(here, there) > _NEAR_ORIGIN * max(base.size) * (base_step or 1)
    )
    if len(pyramids) > 1 or is_elsewhere:
        return False
    if tiling.size == base.size:
        return True
    stated = step and base_step and step / base_step
    try:
        factor = downsample_of(
            Tiled(tiling.size, tiling.first.frame_size),
            Tiled(base.size, base.first.frame_size),
            stated,
        )
    except NoReduction:
        return False
    if (
        not stated
        or factor
        or math.isclose(base.size[0] / stated, tiling.size[0], rel_tol=0.02, abs_tol=2)
    ):
        return True
    if math.isclose(stated, 1, rel_tol=0.01):
        warn(
            f"{tiling.first.file.name} is taken as a level by its shape, though it "
            "gives level 0's pixel size"
        )
        return True
    return False


def _concatenations(instances: list[Instance]) -> list[list[Instance]]:
    """The files of each level, in the order in which they come."""
    found: dict[object, list[Instance]] = {}
    for instance in instances:
        if instance.kind == "VOLUME":
            found.setdefault(instance.header.get("ConcatenationUID") or instance, []).append(
                instance
            )
        elif instance.kind not in _SIDE_IMAGES:
            warn(f"{instance.file.name} is of the unknown kind {instance.kind!r}, and is left out")
    return list(found.values())


def _side_images(instances: list[Instance]) -> dict[str, Instance]:
    by_length = sorted(instances, key=lambda it: it.file.source.size)
    return {name: it for kind, name in _SIDE_IMAGES.items() for it in by_length if it.kind == kind}


def _scenes_of_series(instances: list[Instance]) -> Iterator[_Scene]:
    side_images, rest = _side_images(instances), []
    for parts in _concatenations(instances):
        with blaming(parts[0].file.name):
            rest.append(Tiling(parts))
    rest.sort(key=lambda it: (math.prod(it.size), it.size), reverse=True)
    while rest:
        belongs = [_shows_the_same(it, rest[0]) for it in rest]
        yield _Scene([it for it, does in zip(rest, belongs, strict=True) if does], side_images)
        rest = [it for it, does in zip(rest, belongs, strict=True) if not does]


def _check_is_whole(scene: _Scene, blank: list[str], folder: str) -> None:
    is_reduced = "RESAMPLED" in (scene.tilings[0].first.header.get("ImageType") or ())
    if blank and is_reduced:
        raise ValueError(
            f"{blank[0]} is empty, and level 0 is missing; has the folder been copied whole?"
        )
    if is_reduced:
        warn(f"{folder}: its largest level says that it is resampled, so level 0 may be missing")
    if blank:
        warn(f"{blank[0]} is empty; if it is part of the slide, the folder is not whole")


def open_folder(files: FileSet) -> Scenes:
    return _open_instances(files, *_instances(files))


def _siblings(named: Instance) -> Iterator[Instance]:
    """The other files of its series in its folder. Those of other series are not parsed."""
    files, folder = named.file.files, os.path.dirname(named.file.path)
    uid = named.header.get("SeriesInstanceUID")
    try:
        paths = _paths_in(folder, folder) if uid else []
    except ValueError as error:
        return warn(f"{named.file.name} is opened alone: {error}")
    for path in paths:
        name = os.path.join(os.path.dirname(named.file.name), os.path.basename(path))
        try:
            source = _native.open_file(os.fsencode(path))
            if not (is_dicom(source) and may_hold_uid(source, uid)) or os.path.samefile(
                path, named.file.path
            ):
                continue
            other = _instance(files, path, name)
        except ValueError as error:
            warn(f"a file that may belong to the slide is left out: {error}")
            continue
        if other.is_whole_slide and other.header.get("SeriesInstanceUID") == uid:
            yield other


def open_series_of(named: Instance) -> Scenes:
    """The slide that one file belongs to, from those of its series that lie beside it."""
    return _open_instances(named.file.files, [named, *_siblings(named)], [])


def open_with_smaller_levels(named: Instance) -> Slide:
    """The named file is level 0, whatever else its series has."""
    if named.kind != "VOLUME":
        return open_whole_slide([Tiling([named])], {})
    instances = [named, *_siblings(named)]
    groups = _concatenations(instances)
    base, others = Tiling(groups[0]), []
    for parts in groups[1:]:
        try:
            with blaming(parts[0].file.name):
                others.append(Tiling(parts))
        except ValueError as error:
            warn(f"a level that may belong to the slide is left out: {error}")
    others = [it for it in others if it.size <= base.size and _shows_the_same(it, base)]
    # Where a level is spread over files by optical path or focal plane, only its own are smaller.
    is_whole = all(it.size != base.size for it in others)
    smaller = [
        it
        for it in others
        if it.size != base.size
        and (is_whole or (it.paths, it.heights) == (base.paths, base.heights))
    ]
    smaller.sort(key=lambda it: it.size, reverse=True)
    return open_whole_slide([base, *smaller], _side_images(instances))


def _open_instances(files: FileSet, instances: list[Instance], blank: list[str]) -> Scenes:
    series: dict[object, list[Instance]] = {}
    for instance in instances:
        series.setdefault(instance.header.get("SeriesInstanceUID"), []).append(instance)
    with blaming(files.name):
        found = {uid: list(_scenes_of_series(own)) for uid, own in series.items()}
    scenes = [scene for own in found.values() for scene in own]
    if instances and not scenes:
        raise ValueError(f"{files.name}: the slide has side images, but no level")
    for uid in (uid for uid, own in found.items() if not own):
        warn(f"{series[uid][0].file.name} belongs to another series, and is left out")

    def open_scene(number: int) -> Slide:
        _check_is_whole(scenes[number], blank, files.name)
        with blaming(files.name):
            return open_whole_slide(*scenes[number])

    def refuse() -> Slide:
        choice = "; choose one with CuImage(path, series=n) or --series" if scenes else ""
        raise ValueError(
            f"cannot open {files.name}: a folder must hold one DICOM slide, "
            f"not {len(scenes)}{choice}"
        )

    if not scenes:
        refuse()
    names = [str(it.tilings[0].first.header.get("SeriesDescription") or "") for it in scenes]
    return Scenes(names, open_scene, 0 if sum(map(bool, found.values())) == 1 else refuse)
