"""Times `cucim.openslide` beside OpenSlide in CPU time, and checks that their pixels agree.

Each job opens its slide anew, so both start with an empty cache.
"""

import itertools
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import openslide.deepzoom

import cucim.openslide

COUNT, RUNS = 100, 3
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


@click.command(help=__doc__)
@click.argument("slides", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(slides: tuple[Path, ...]) -> None:
    warnings.simplefilter("ignore")
    print("Times as fast", *JOBS, sep=" | ")
    every = []
    for path in slides:
        every += (row := [speed_up(path, job) for job in JOBS])
        print(path.name, *(f"{it:.1f}" for it in row), sep=" | ")
    print(f"geometric mean: {statistics.geometric_mean(every):.2f}")


if __name__ == "__main__":
    main()
