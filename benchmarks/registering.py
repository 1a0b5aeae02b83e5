"""Times registration and warped reading on large slides, and checks each against the known warp.

The slide should be CMU-1-Small-Region.svs.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from cucim import CuImage
from cucim.clara import write_pyramid
from cucim.pathology import register
from registering_workload import build, to_fixed

PATCH, BATCH = 256, 512


def points_on_tissue(side: int, count: int) -> Any:
    radius, angle = np.random.default_rng(0).random((2, count))
    turn = 0.44 * side * np.sqrt(radius) * np.exp(2j * np.pi * angle)
    return np.column_stack([turn.real, turn.imag]) + side / 2


def likeness(patches: Any, fixed: CuImage, corners: Any) -> float:
    """The median correlation with the fixed slide's patches, which have another stain."""
    theirs = (np.asarray(fixed.read_region(it, (PATCH, PATCH))) for it in corners)
    pairs = zip(np.from_dlpack(patches, device="cpu"), theirs, strict=False)
    return float(
        np.median([np.corrcoef(a[..., 0].ravel(), b[..., 0].ravel())[0, 1] for a, b in pairs])
    )


def time_registering(fixed: Path, moving: Path, side: int, device: str) -> Any:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        registration = register(fixed, moving, device=device)
        seconds.append(f"{time.perf_counter() - start:.2f}")
    points = points_on_tissue(side, 5000)
    there = registration.to_moving(points)
    errors = np.hypot(*(np.array(to_fixed(there[:, 0], there[:, 1], side)) - points.T))
    print(
        f"{moving.name}: {', '.join(seconds)} s; score {registration.score:.2f}; error in pixels: "
        f"median {np.median(errors):.2f}, 95th percentile {np.quantile(errors, 0.95):.2f}; there "
        f"and back {np.abs(registration.to_fixed(there) - points).max():.1g}",
        flush=True,
    )
    return registration


def time_patches(warped: CuImage, fixed: CuImage, count: int, device: str) -> None:
    corners = points_on_tissue(warped.size("X")[0], count).astype(int) - PATCH // 2
    for _ in range(2):
        start = time.perf_counter()
        batches: Any = warped.read_region(corners, (PATCH, PATCH), batch_size=BATCH, device=device)
        first = next(iter(batches))
        done = BATCH + sum(it.shape[0] for it in batches)
        speed = done / (time.perf_counter() - start)
    on_cpu: Any = warped.read_region(corners[:BATCH], (PATCH, PATCH), batch_size=BATCH)
    assert np.array_equal(np.from_dlpack(first, device="cpu"), next(iter(on_cpu)))
    correlation = likeness(first, fixed, corners[:64])
    print(f"random patches: {speed:,.0f} a second; correlation {correlation:.3f}")


def time_writing(warped: CuImage, fixed: CuImage, path: Path, device: str) -> None:
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    write_pyramid(path, warped, compression="jpeg", device=device)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    corners = points_on_tissue(warped.size("X")[0], 64).astype(int) - PATCH // 2
    batches: Any = CuImage(path).read_region(corners, (PATCH, PATCH), batch_size=64)
    print(
        f"writing: {seconds:.2f} s, {path.stat().st_size / 1e6:.0f} MB; the process's peak memory "
        f"went from {before >> 10} to {peak >> 10} MiB; correlation "
        f"{likeness(next(iter(batches)), fixed, corners):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--side", type=int, default=48_000)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--folder", type=Path, help="where to keep the slides")
    options = parser.parse_args()
    side, device = options.side, options.device
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        fixed, ihc, nuclei = (
            build(options.slide, side, it, folder, device) for it in ("he", "ihc", "nuclei")
        )
        warped = time_registering(fixed, ihc, side, device).warped
        time_patches(warped, CuImage(fixed), 2 * BATCH if device == "cpu" else 100 * BATCH, device)
        time_writing(warped, CuImage(fixed), Path(scratch, "warped.tif"), device)
        time_registering(fixed, nuclei, side, device)


if __name__ == "__main__":
    main()
