"""The axes of a multiscale image, and where each of its levels lies along them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cucim._slides.formats.ome_zarr.array import Json

_LETTERS_BY_TYPE = {"time": "T", "channel": "C"}


class Transform(NamedTuple):
    """Along each axis, by its letter."""

    scale: dict[str, float]
    translation: dict[str, float]
    is_complete: bool  # whether these two are all there is to it


def axes_of(multiscale: Json) -> list[Json]:
    """Versions before 0.3 have all five, and 0.6 has them in the system that the levels map to."""
    axes = multiscale.get("axes")
    if not axes and (systems := multiscale.get("coordinateSystems")):
        target = multiscale["datasets"][0]["coordinateTransformations"][0].get("output")
        name = target.get("name") if isinstance(target, dict) else target
        axes = next((it for it in systems if it["name"] == name), systems[0])["axes"]
    return [{"name": it} if isinstance(it, str) else it for it in axes or "tczyx"]


def letters_of(axes: Sequence[Json]) -> str:
    """By name where the names are the usual ones, and otherwise by type and order."""
    letters = "".join(str(axis.get("name", "")).upper() for axis in axes)
    if len(letters) != len(axes) or not {"X", "Y"} <= set(letters) <= set("TCZYX"):
        spaces = iter("XYZ")
        found = [
            next(spaces, "?")
            if axis.get("type") == "space"
            else _LETTERS_BY_TYPE.get(axis.get("type", ""), "C")
            for axis in reversed(axes)
        ]
        letters = "".join(reversed(found))
    if len(set(letters)) != len(axes) or not {"X", "Y"} <= set(letters) <= set("TCZYX"):
        raise ValueError(f"the axes {[axis.get('name') for axis in axes]} are not supported")
    return letters


def _steps(transformations: Sequence[Json]) -> Iterator[Json]:
    for it in transformations:
        yield from _steps(it["transformations"]) if it["type"] == "sequence" else [it]


def transform_of(dataset: Json, multiscale: Json, letters: str) -> Transform:
    """A level's own transformations, and then those that all levels share."""
    # One that names its output leads on to another system, whose units are not those of the axes.
    shared = [it for it in multiscale.get("coordinateTransformations") or () if "output" not in it]
    scale, translation, is_complete = dict.fromkeys(letters, 1.0), dict.fromkeys(letters, 0.0), True
    for step in _steps([*(dataset.get("coordinateTransformations") or ()), *shared]):
        kind = step["type"]
        if kind not in ("scale", "translation") or kind not in step:
            is_complete &= kind == "identity"
            continue
        if len(step[kind]) != len(letters):
            raise ValueError(f"a {kind} has {len(step[kind])} numbers, for {len(letters)} axes")
        for axis, value in zip(letters, map(float, step[kind]), strict=True):
            if kind == "scale":
                scale[axis], translation[axis] = scale[axis] * value, translation[axis] * value
            else:
                translation[axis] += value
    return Transform(scale, translation, is_complete)
