"""The cells of one slide."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

from cucim._gpu.arrays import gpu_is_usable
from cucim._jobs.inputs import Entry
from cucim._jobs.records import Record
from cucim._jobs.task import Assignment, Result, Task
from cucim.pathology._display.outlines import draw_outlines
from cucim.pathology._models.model import Model
from cucim.pathology._objects.columns import Columns
from cucim.pathology._objects.finding import Search
from cucim.pathology._regions.frames import Frame, Sampling
from cucim.pathology._regions.masks import Mask
from cucim.pathology._regions.slides import scanned_origin
from cucim.pathology._regions.tiler import TiledImage
from cucim.pathology._tasks.cutting import Selection, agreed_image

from .nuclei import NucleusDetector

_PROPERTIES = "axis_major_length", "axis_minor_length", "eccentricity", "intensity_mean"


@dataclass(frozen=True)
class Detecting:
    """Sizes are in micrometres, but for the tiles'."""

    format: str
    channel: str | None
    min_area: float
    threshold: float | None
    ring: float
    tile_size: int
    margin: int
    channels: list[int | str] | None
    properties: list[str] | None
    class_names: list[str] | None

    def __post_init__(self) -> None:
        if self.format not in ("parquet", "geojson", "csv", "h5ad"):
            raise ValueError(f"format must be parquet, geojson, csv or h5ad, not {self.format!r}")
        if min(self.min_area, self.ring) < 0 or min(self.tile_size, self.margin) < 1:
            raise ValueError("min_area and ring must be at least 0, and tile_size and margin 1")
        # A misspelling would fail every slide.
        Columns.checked(self.properties or (), (), 0, Frame((1, 1), pixel_size=(1, 1)))


@dataclass(frozen=True)
class Cells(Task):
    selection: Selection
    sampling: Sampling
    detecting: Detecting
    model: Model | None

    state_file = "cells.json"
    result_folders = ("cells", "pictures")
    unit = "cells"

    def parameters(self) -> dict[str, Any]:
        model = self.model.parameters() if self.model else {"model": None}
        return model | asdict(self.detecting) | asdict(self.sampling) | self.selection.parameters()

    def continuing(self, earlier: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        return self, self.model.as_known_in(earlier) if self.model else earlier

    def is_outdated(self, entry: Entry, record: Record) -> bool:
        """GeoJSON once counted from level 0's corner, even where QuPath counts from elsewhere."""
        if self.detecting.format == "geojson" and "frame" not in record.details:
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                return any(scanned_origin(entry.open()))
        return False

    @property
    def may_run_side_by_side(self) -> bool:
        return self.model is None and not callable(self.selection.mask.source)

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        gpu = assignment.gpu if gpu_is_usable() else None
        channels, may_differ = self.detecting.channels, self.model is None
        image = agreed_image(assignment, gpu, self.sampling, channels, self.selection, may_differ)
        mask = self.selection.mask_of(assignment.entry, assignment.slide, gpu)
        return functools.partial(self._find, assignment, image, mask)

    def _find(self, work: Assignment, image: TiledImage, mask: Mask | None) -> Result:
        options = self.detecting
        table = work.output(f"cells/{work.name}.{options.format}")
        ring = options.ring and options.ring / image.frame.pixel_side(image.name)
        areas = ["area_um2"] if image.frame.pixel_size else []
        properties = *areas, *_PROPERTIES, *(options.properties or ())
        columns = Columns.checked(properties, image.channel_names, ring, image.frame)
        segment = self.model.network if self.model else self._detector(image, mask)
        draw_outlines(work.output(f"pictures/{work.name}.jpg"), image, mask, segment)
        search = Search(
            image, segment, columns, mask, options.tile_size, options.margin, options.class_names
        )
        cells = search.run(table, work.threads, work.show)
        return Result(len(cells), search.skipped, {"frame": asdict(image.frame)})

    def _detector(self, image: TiledImage, mask: Mask | None) -> NucleusDetector:
        options, names, channel = self.detecting, [it.lower() for it in image.channel_names], None
        listed = f"{image.name} has the channels {', '.join(image.channel_names)}"
        if options.channel is None:
            if names != ["r", "g", "b"]:
                raise ValueError(f"{listed}; name that of the nuclei with --channel")
        elif options.channel.lower() in names:
            channel = names.index(options.channel.lower())
        elif options.channel.isdecimal() and int(options.channel) in image.channels:
            channel = image.channels.index(int(options.channel))
        else:
            raise ValueError(f"{listed}, and no {options.channel}")
        arguments = image.frame.pixel_side(image.name), channel, options.min_area
        if options.threshold is not None:
            return NucleusDetector(*arguments, options.threshold)
        return NucleusDetector(*arguments).fitted(image, mask)
