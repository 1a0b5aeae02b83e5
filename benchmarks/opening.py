"""Times the opening of a slide 200,000 px square, and checks that long use leaves nothing behind.

The slide is made here. All its tiles are one small JPEG, so that the file stays small.
"""

import itertools
import os
import statistics
import tempfile
import timeit
from pathlib import Path

import click
import imagecodecs
import numpy as np
import tifffile

from cucim import CuImage

SIDE, TILE, GREY = 200_000, 256, 90
OPENS, PATCHES, PATCHES_IN_A_READ = 5000, 1_000_000, 10_000


def write_slide(path: Path) -> None:
    tile = imagecodecs.jpeg8_encode(np.full((TILE, TILE, 3), GREY, np.uint8), 95, optimize=True)
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for side in (SIDE, SIDE // 4, SIDE // 16, SIDE // 64):
            writer.write(
                itertools.repeat(tile, (-(-side // TILE)) ** 2),
                shape=(side, side, 3),
                dtype="uint8",
                tile=(TILE, TILE),
                compression="jpeg",
                description="Aperio Image Library v11.2.1\n|AppMag = 20|MPP = 0.499",
                metadata=None,
            )


def read_patches(slide: CuImage, count: int, device: str) -> None:
    locations = np.random.default_rng(count).integers(SIDE - 8, size=(count, 2))
    *_, last = slide.read_region(locations, (8, 8), batch_size=256, device=device)
    assert (np.from_dlpack(last, device="cpu") == GREY).all()


def held() -> str:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    mebibytes = pages * os.sysconf("SC_PAGE_SIZE") >> 20
    return f"{mebibytes} MiB and {len(os.listdir('/proc/self/fd'))} descriptors"


@click.command(help=__doc__)
@click.option("--device", default="cuda")
def main(device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_slide(path := Path(folder, "large.svs"))
        slide = CuImage(path)
        assert slide.shape == [SIDE, SIDE, 3]
        for _ in range(3):
            read_patches(slide, PATCHES_IN_A_READ, device)
        print(f"Warmed up: {held()}")
        seconds = timeit.repeat(lambda: CuImage(path).resolutions, repeat=OPENS, number=1)
        print(f"After {OPENS:,} opens of {1e3 * statistics.median(seconds):.2f} ms: {held()}")
        for _ in range(PATCHES // PATCHES_IN_A_READ):
            read_patches(slide, PATCHES_IN_A_READ, device)
        print(f"After {PATCHES:,} patches: {held()}")


if __name__ == "__main__":
    main()
