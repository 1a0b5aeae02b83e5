"""The extraction of one slide."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from cucim._slides.display import displayable
from cucim.clara._image import description_of
from cucim.pathology._grid import mask_array
from cucim.pathology._runner.task import Assignment, Result
from cucim.pathology._runs import Run, read_runs
from cucim.pathology._slides import RGB, PixelKind, as_rgb_slide
from cucim.pathology._tissue import find_tissue, overview, thumbnail_of

from .parameters import Parameters
from .picture import write_picture
from .writers import WRITERS, Cut

_BYTES_IN_BATCH = 16 << 20


@dataclass(frozen=True)
class Extraction:
    parameters: Parameters
    skips_damage: bool

    state_file = "extraction.json"
    result_folders = ("patches", "pictures")

    def stored_parameters(self) -> dict[str, Any]:
        return asdict(self.parameters)

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        return self.parameters.differences(earlier)

    def do(self, assignment: Assignment) -> Result:
        slide, entry, folder, name, gpu, threads, show = assignment
        layout, kind = self.parameters.layout(), PixelKind.of(slide)
        if self.parameters.jpeg_quality and kind != RGB:
            raise ValueError(f"{slide.path} has {kind}, which JPEG cannot hold")
        footprint = layout.sampling.footprint(slide)
        device = "cpu" if gpu is None else f"cuda:{gpu}"
        if entry.mask == "tissue":
            thumbnail = overview(as_rgb_slide(slide), device=device, past_damage=self.skips_damage)
        else:
            thumbnail = displayable(
                thumbnail_of(slide, device=device, past_damage=self.skips_damage),
                description_of(slide),
            )
        mask: Any = None if entry.mask == "none" else entry.mask
        mask = find_tissue(thumbnail) if mask == "tissue" else mask_array(mask, slide, footprint)
        locations = layout.grid(slide, mask).locations()
        skipped: list[list[int]] = []

        def sound_runs() -> Iterator[Run]:
            if not len(locations):
                return
            batch_size, done = (
                max(
                    1,
                    _BYTES_IN_BATCH
                    // (kind.channels * kind.dtype.itemsize * self.parameters.size**2),
                ),
                0,
            )
            reader = layout.sampling.reader(slide, locations, gpu, batch_size, threads)
            for run in read_runs(reader, 0, locations, None):
                if not run.damage:
                    yield run
                elif self.skips_damage:
                    skipped.extend(run.locations.tolist())
                else:
                    raise RuntimeError(f"{run.damage}; --skip-damaged leaves such patches out")
                show(done := done + len(run), len(locations))

        write = WRITERS[self.parameters.format]
        cut = Cut(slide, name, entry.mask, self.parameters, threads)
        files = write(folder / "patches", cut, sound_runs())
        files.append(folder / "pictures" / f"{name}.jpg")
        write_picture(
            files[-1], thumbnail, mask, locations / slide.size("XY"), footprint / slide.size("XY")
        )
        return Result(files, len(locations) - len(skipped), skipped)
