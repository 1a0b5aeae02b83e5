"""Times `cucim.openslide` beside OpenSlide in CPU time, and checks that their pixels agree.

Each job opens its slide anew, so both start with an empty cache. With --made-up, slides of
12,288 pixels a side are written too, in the formats of which few are public.
"""

import itertools
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import openslide.deepzoom

import cucim.openslide
from cucim.clara import write_pyramid

sys.path.append(str(Path(__file__).parents[1] / "test_data"))
from synthetic_scanners import write_mrxs
from synthetic_slides import tissue
from synthetic_vendors import write_leica, write_philips

COUNT, RUNS, SIDE = 100, 3, 12_288
MOST_ERROR = 2  # as a mean, in grey levels: OpenSlide rounds more where it interpolates


def sweep(library: Any, slide: Any) -> list[Any]:
    width, height = slide.dimensions
    corners = itertools.product(range(height // 3, height, 224), range(0, min(width, 4480), 224))
    return [slide.read_region((x, y), 0, (224, 224)) for y, x in itertools.islice(corners, COUNT)]


def random_patches(library: Any, slide: Any) -> list[Any]:
    places = np.random.default_rng(0).random((COUNT, 2)) * np.subtract(slide.dimensions, 256)
    return [slide.read_region(it, 0, (256, 256)) for it in places.astype(int).tolist()]


def deep_zoom(library: Any, slide: Any) -> list[Any]:
    """The middle of each of the five largest levels."""
    tiles, pictures = library.deepzoom.DeepZoomGenerator(slide), []
    for level, counts in list(enumerate(tiles.level_tiles))[-5:]:
        middles = (range(max(0, it // 2 - 3), min(it, it // 2 + 3)) for it in counts)
        pictures += [tiles.get_tile(level, it) for it in itertools.product(*middles)]
    return pictures


JOBS: dict[str, Callable[[Any, Any], list[Any]]] = {
    "sweep": sweep,
    "random": random_patches,
    "Deep Zoom": deep_zoom,
    "thumbnail": lambda library, slide: [slide.get_thumbnail((512, 512))],
    "opening": lambda library, slide: [slide.dimensions],
}


def timed(library: Any, path: Path, job: str) -> tuple[float, list[Any]]:
    start = time.process_time()
    with library.OpenSlide(path) as slide:
        results = JOBS[job](library, slide)
    return time.process_time() - start, results


def speed_up(path: Path, job: str) -> float:
    runs = [[timed(it, path, job) for it in (cucim.openslide, openslide)] for _ in range(RUNS)]
    for ours, theirs in zip(*(results for _, results in runs[0]), strict=True):
        error = np.abs(np.asarray(ours, int) - theirs).mean()
        assert error <= MOST_ERROR, f"{job} on {path.name} is off by {error:.2f}"
    own, peers = (min(seconds for seconds, _ in side) for side in zip(*runs, strict=True))
    return peers / own


def made_up_slides(folder: Path) -> list[Path]:
    """With tiles and levels as those scanners have them."""
    picture, names = tissue(SIDE, SIDE), ["made-up.scn", "made-up-philips.tiff", "made-up.mrxs"]
    leica, philips, mirax = (folder / it for it in names)
    glass = SIDE + 2048, SIDE + 2048
    write_leica(leica, [((1024, 1024), (SIDE, SIDE))], glass=glass, tile=512, levels=3)
    write_philips(philips, [picture[:: 2**n, :: 2**n] for n in range(6)], tile=512)
    write_mrxs(mirax, (340, 256), (9, 12), 4, overlap=40, levels=7, stored=picture)
    write_pyramid(folder / "made-up.tif", picture, mpp=0.5)
    write_pyramid(folder / "dicom", picture, format="dicom", mpp=0.5)
    return [folder / "made-up.tif", folder / "dicom" / "level-0.dcm", leica, philips, mirax]


def report(slides: list[Path]) -> None:
    print("Times as fast", *JOBS, sep=" | ")
    every = []
    for path in slides:
        every += (row := [speed_up(path, job) for job in JOBS])
        print(path.name, *(f"{it:.1f}" for it in row), sep=" | ")
    print(f"geometric mean: {statistics.geometric_mean(every):.2f}")


@click.command(help=__doc__)
@click.argument("slides", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--made-up", is_flag=True, help="Add large synthetic slides.")
def main(slides: tuple[Path, ...], made_up: bool) -> None:
    if not (slides or made_up):
        raise click.UsageError("name some slides, or give --made-up")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        report([*slides, *(made_up_slides(Path(folder)) if made_up else ())])


if __name__ == "__main__":
    main()
