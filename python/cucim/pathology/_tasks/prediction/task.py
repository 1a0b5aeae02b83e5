"""The classes of every pixel of one slide."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from cucim._gpu.arrays import Array, to_host
from cucim._jobs.manifest import Row, csv_text
from cucim._jobs.task import Assignment, Result, Task
from cucim.pathology._batches.tensors import device_of
from cucim.pathology._display.overlays import class_overlay
from cucim.pathology._mapping.results import TileResults, Windows
from cucim.pathology._mapping.writing import Bands, write_bands
from cucim.pathology._models.dense import ACTIVATIONS, DensePrediction
from cucim.pathology._models.encoder import Encoder
from cucim.pathology._models.ways import COMPILED, PRECISIONS, WAYS, Runner
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.patches import Patching
from cucim.pathology._regions.tiler import TiledImage
from cucim.pathology._tasks.choosing_ways import chosen_runner
from cucim.pathology._tasks.cutting import Selection, Survey, agreed_image

from .regions import write_regions
from .tally import OUTSIDE, Tally

_PIXELS_IN_BATCH = 1 << 23
_AREA_COLUMNS, _AREAS_VERSION = "name class class_name pixels area_mm2 share format_version", 1


@dataclass(frozen=True)
class Predicting:
    save: str
    class_names: list[str] | None
    activation: str
    precision: str
    tile_size: int
    margin: int
    channels: list[int | str] | None

    def __post_init__(self) -> None:
        choices = {
            "save": ("classes", "probabilities"),
            "activation": ACTIVATIONS,
            "precision": PRECISIONS,
        }
        for name, known in choices.items():
            if (value := getattr(self, name)) not in known:
                raise ValueError(f"{name} must be one of {', '.join(known)}, not {value!r}")
        if not 0 <= 2 * operator.index(self.margin) < operator.index(self.tile_size):
            raise ValueError(f"margin must be less than half of tile_size, not {self.margin}")
        if len(set(self.class_names or ())) != len(self.class_names or ()):
            raise ValueError(f"the classes must have different names, not {self.class_names}")


@dataclass(frozen=True)
class Prediction(Task):
    selection: Selection
    sampling: Sampling
    options: Predicting
    encoder: Encoder
    batch_size: int | None
    has_fixed_batch: bool

    state_file = "prediction.json"
    result_folders = ("predictions", "regions", "pictures")
    summary_files = ("areas.csv",)
    unit = "tiles"

    def parameters(self) -> dict[str, Any]:
        own = asdict(self.options) | {"mean": self.encoder.spec.mean, "std": self.encoder.spec.std}
        where = asdict(self.sampling) | self.selection.parameters()
        return self.encoder.model.parameters() | own | where

    def continuing(self, earlier: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        return self, self.encoder.model.as_known_in(earlier)

    def introduction(self) -> str:
        return f"{self.encoder.model.name} gets {self.encoder.spec.described_input('tiles')}"

    def summaries(self, rows: Sequence[Row]) -> Sequence[str]:
        table: list[Sequence[object]] = [_AREA_COLUMNS.split()]
        for name, _, record in rows:
            areas = record.details["areas"] if record and not record.error else []
            total = sum(pixels for _, pixels, _ in areas)
            for number, (class_name, pixels, area) in enumerate(areas):
                share = pixels / max(total, 1)
                table.append((name, number, class_name, pixels, area, share, _AREAS_VERSION))
        return [csv_text(table)]

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        gpu, channels = assignment.gpu, self.options.channels
        image = agreed_image(assignment, gpu, self.sampling, channels, self.selection, False)
        survey = self.selection.survey(assignment.entry, assignment.slide, gpu)
        return functools.partial(self._predict, assignment, image, survey)

    def _predict(self, work: Assignment, image: TiledImage, survey: Survey) -> Result:
        options, wants_classes = self.options, self.options.save == "classes"
        path = work.output(f"predictions/{work.name}{'.tif' if wants_classes else '.ome.tif'}")
        core = options.tile_size - 2 * options.margin
        every_tile, skipped = image.tiles(core, options.margin), list[list[int]]()
        tiles = image.touching(every_tile, survey.mask)
        apply = functools.partial(self._probabilities, work, image, skipped)
        with image.on_its_device():
            results = TileResults(image, apply, tiles, every_tile[0], options.margin > 0, 0)
            names = self._names(results.shape[2])
            tally = Tally(image, survey.mask, len(names))

            def band(top: int, bottom: int) -> Array:
                work.show(top, image.box.bottom)
                if wants_classes:
                    return tally.add(results.weighted(top, bottom)[0], top)[0]
                _, is_inside = tally.add(probabilities := results.band(top, bottom), top)
                return probabilities * is_inside[..., None]

            shape, dtype = (image.box.shape, "u1") if wants_classes else (results.shape, "f4")
            kind = (
                {"labels": True} if wants_classes else {"kind": "channels", "channel_names": names}
            )
            write_bands(
                path, Bands(shape, np.dtype(dtype), core, band), kind | {"mpp": image.frame.mpp}
            )
            counts, small = tally.pixel_counts().tolist(), tally.small_map()
            regions = work.output(f"regions/{work.name}.geojson")
            write_regions(regions, small, names, tally.step, image.frame)
            picture = class_overlay(survey.thumbnail, to_host(small), names, ignored=OUTSIDE)
        Image.fromarray(picture).save(work.output(f"pictures/{work.name}.jpg"), "JPEG", quality=90)
        pixel_area = math.prod(image.frame.mpp) / 1e6 if image.frame.mpp else None
        areas = [
            (name, n, pixel_area and n * pixel_area) for name, n in zip(names, counts, strict=True)
        ]
        return Result(
            len(tiles) - len(skipped), skipped, {"areas": areas, "frame": asdict(image.frame)}
        )

    def _names(self, count: int) -> list[str]:
        names = self.options.class_names or [f"class {number}" for number in range(count)]
        if len(names) != count:
            raise ValueError(
                f"the model gives {count} classes with class 0, and {len(names)} are named"
            )
        return names

    def _probabilities(
        self, work: Assignment, image: TiledImage, skipped: list[list[int]], windows: Windows
    ) -> Windows:
        side, model = self.options.tile_size, self.encoder.model
        kind = Patching(1, channels=self.options.channels).on(work.slide).kind
        kind = kind._replace(channels=len(image.channel_names))
        batch_size = self.batch_size or max(
            1, _PIXELS_IN_BATCH // side**2 // (1 if image.gpu is not None else 8)
        )
        scaling, activation = self.encoder.scaling(kind), self.options.activation
        dense = DensePrediction(image, side, batch_size, self.has_fixed_batch, scaling, activation)

        def runner_for(trial: Callable[[Runner], Any]) -> Runner:
            make = functools.partial(Runner.of, model.network, device=device_of(image.gpu))
            ways = [it for it in WAYS if it != COMPILED]
            return chosen_runner(work, model, self.options.precision, ways, make, trial)

        def readable() -> Iterator[Any]:
            for tile, pixels in windows:
                if pixels is None:
                    skipped.append(image.corner_of(tile))
                    pixels = image.xp.zeros((*tile.window.shape, kind.channels), kind.dtype)
                yield tile, pixels

        for tile, result in dense.probabilities(readable(), runner_for):
            is_damaged = image.corner_of(tile) in skipped[-batch_size:]
            yield tile, result * 0 if is_damaged else result
