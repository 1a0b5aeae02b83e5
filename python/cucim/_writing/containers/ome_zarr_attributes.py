"""What OME-Zarr says of an image: its axes and levels, and how to show its channels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cucim._slides.formats.own_note import VERSION
from cucim._slides.kinds import PRIMARIES, Kind
from cucim._writing.containers.files import note_of
from cucim._writing.picture import Picture, Rows
from cucim._writing.pyramid import LevelPlan

Json = dict[str, Any]

_AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_SAMPLES, _SHOWN_PERCENTILES = 1 << 16, (0.1, 99.9)


def outer_axes(picture: Picture) -> dict[str, int]:
    """Those before y and x, with their lengths."""
    lengths = {"t": picture.duration, "c": len(picture.channel_names), "z": picture.depth}
    return {
        it: n
        for it, n in lengths.items()
        if n > 1 or (it == "c" and picture.kind is not Kind.LABELS)
    }


def multiscale(name: str, picture: Picture, levels: Sequence[LevelPlan], own: Json) -> Json:
    """`own` is added to our note."""
    letters = [*outer_axes(picture), "y", "x"]
    units = {axis.lower(): it.unit for axis, it in picture.spacings.items()}
    units |= dict.fromkeys("xy", "micrometer") if picture.pixel_size else {}
    steps = {axis.lower(): it.step for axis, it in picture.spacings.items()}
    steps |= dict(zip("xy", picture.pixel_size or picture.frame.step, strict=True))
    origin = dict(zip("xy", picture.frame.origin, strict=True))

    def dataset(number: int, level: LevelPlan) -> Json:
        scale = [steps.get(it, 1.0) * (level.downsample if it in "xy" else 1) for it in letters]
        # Coordinates are those of pixels' centres, which move as the pixels grow.
        centre = (level.downsample - 1) / 2
        shift = [(origin[it] + centre) * steps[it] if it in "xy" else 0.0 for it in letters]
        transforms = [
            {"type": "scale", "scale": scale},
            {"type": "translation", "translation": shift},
        ]
        return {"path": str(number), "coordinateTransformations": transforms}

    note = note_of(replace(picture, label_notes={}), has_channel_fields=True)
    return {
        "name": name,
        "axes": [
            {"name": it, "type": _AXIS_TYPES[it]} | ({"unit": units[it]} if it in units else {})
            for it in letters
        ],
        "datasets": [dataset(*it) for it in enumerate(levels)],
        "metadata": {"anycim": {"format_version": VERSION, **note, **own}},
    }


def image_label(picture: Picture) -> Json:
    colours = [{"label-value": n, "rgba": [*it, 255]} for n, it in enumerate(picture.palette)]
    return ({"colors": colours} if colours else {}) | dict(picture.label_notes)


class Windows:
    """The range of values in which to show each channel, from the bands as they pass."""

    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._samples: list[list[Rows]] = [[] for _ in picture.channel_names]
        self._ends: list[list[Any]] = [[] for _ in picture.channel_names]
        pixels = np.prod([*picture.size, picture.depth, picture.duration], dtype=float)
        self._step = int(np.sqrt(pixels / _SAMPLES)) | 1

    def look_at(self, rows: Rows, first_channel: int) -> None:
        if self._picture.dtype == np.uint8:
            return
        for number, values in enumerate(np.moveaxis(rows, -1, 0), first_channel):
            self._samples[number].append(values[:: self._step, :: self._step].flatten())
            ends = np.array([values.min(), values.max()])
            if not np.isfinite(ends).all():
                finite = values[np.isfinite(values)]
                ends = np.array([finite.min(), finite.max()] if finite.size else [])
            self._ends[number] += ends.tolist()

    def of(self, channel: int) -> Json:
        dtype, ends = self._picture.dtype, self._ends[channel]
        seen = (min(ends), max(ends)) if ends and min(ends) < max(ends) else None
        limits = (
            (seen or (0, max([1, *ends])))
            if dtype.kind == "f"
            else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        shown = seen or limits
        samples = np.concatenate([[], *self._samples[channel]])
        if (samples := samples[np.isfinite(samples)]).size:
            dark, bright = np.percentile(samples, _SHOWN_PERCENTILES, method="nearest").tolist()
            shown = (dark, bright) if dark < bright else shown
        return dict(zip(("min", "max", "start", "end"), (*limits, *shown), strict=True))


def omero(picture: Picture, windows: Windows) -> Json:
    colours = dict(enumerate(PRIMARIES if picture.kind is Kind.RGB else picture.channel_colours))
    channels = [
        {
            "label": name,
            "color": bytes(colours.get(number) or (255, 255, 255)).hex().upper(),
            "active": True,
            "window": windows.of(number),
        }
        for number, name in enumerate(picture.channel_names)
    ]
    return {"channels": channels}
