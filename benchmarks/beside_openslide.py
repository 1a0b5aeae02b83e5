"""Times `cucim.openslide` beside OpenSlide, on one thread, and checks that their pixels agree.

SOURCE is as for `reading.py`.
"""

import time
from pathlib import Path
from typing import Any

import click
import numpy as np
import openslide

import cucim.openslide
import workloads


def patches(library: Any, path: Path, count: int) -> tuple[list[Any], float]:
    with library.OpenSlide(path) as slide:
        places = np.random.default_rng(0).integers(slide.dimensions[0] - 256, size=(count, 2))
        start = time.perf_counter()
        pictures = [slide.read_region(it, 0, (256, 256)) for it in places.tolist()]
        return pictures, count / (time.perf_counter() - start)


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data", type=Path, default=Path(__file__).with_name("data"), help="For 2 GB.")
@click.option("--count", default=1000, help="Random patches of 256 pixels.")
def main(source: Path, data: Path, count: int) -> None:
    for name in ("rgb", "ycc"):
        path = workloads.build(name, source, data)
        patches(openslide, path, count)  # into the page cache
        (ours, rate), (theirs, peer) = (
            patches(it, path, count) for it in (cucim.openslide, openslide)
        )
        assert all(map(np.array_equal, ours, theirs)), "the pixels differ"
        print(f"{name}: {rate:,.0f} patches a second, and OpenSlide {peer:,.0f}")


if __name__ == "__main__":
    main()
