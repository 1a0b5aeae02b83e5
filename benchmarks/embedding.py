"""Times `embed` over 20 pyramids of 10,000 patches, from the first opening to the last file.

It is set beside the model alone on synthetic tensors, and beside a `DataLoader` over OpenSlide,
whose features it must match. The models have random weights. SOURCE is as for `reading.py`.
"""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import h5py
import numpy as np
import openslide
import tifffile
import timm
import torch

import workloads
from cucim import CuImage, pathology
from cucim.clara import write_pyramid

SIZE, BATCH, TILE = 224, 256, 240
TISSUE_TILES, MARGIN_TILES = 94, 8  # on a side, which makes about 10,000 patches
MOST_ERROR = 0.01  # of a feature vector, as a share of its length: float16 has 3 digits


def vit_small() -> Any:
    torch.manual_seed(0)
    return timm.create_model("vit_small_patch16_224", num_classes=0).eval()


def vit_large() -> Any:
    torch.manual_seed(0)
    return timm.create_model("vit_large_patch16_224", num_classes=0).eval()


def make_slides(source: Path, folder: Path, count: int, device: str) -> list[Path]:
    """A square of the source's tissue tiles on glass, in separate files."""
    pool = workloads.tissue_tiles(source)
    page, across = tifffile.TiffFile(source).pages.first, TISSUE_TILES + 2 * MARGIN_TILES
    glass = workloads.glass_tile(source)
    picks = np.random.default_rng(0).integers(len(pool), size=(TISSUE_TILES,) * 2)
    picks = np.pad(picks, MARGIN_TILES, constant_values=-1)
    folder.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        flat := folder / "flat.svs",
        ([*pool, glass][pick] for pick in picks.flat),
        shape=(across * TILE, across * TILE, 3),
        dtype="uint8",
        tile=(TILE, TILE),
        photometric="rgb",
        compression="jpeg",
        compressionargs={"outcolorspace": "rgb"},
        subsampling=(1, 1),
        jpegtables=page.jpegtables,
        description="Aperio Image Library v11.2.1\n|AppMag = 20|MPP = 0.499",
        metadata=None,
    )
    paths = [folder / f"{number}.tif" for number in range(count)]
    write_pyramid(paths[0], CuImage(flat), compression="copy", device=device)
    for path in paths[1:]:
        shutil.copy(paths[0], path)
    return paths


def run(model: Any, pixels: torch.Tensor) -> torch.Tensor:
    with torch.no_grad(), torch.autocast("cuda", torch.float16, enabled=pixels.is_cuda):
        features: torch.Tensor = model(pixels)
    return features.float()


def synthetic_rate(model: Any, device: str, seconds: float) -> float:
    pixels = torch.randn(BATCH, 3, SIZE, SIZE, device=device)
    run(model, pixels).cpu()
    start, batches = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        features, batches = run(model, pixels), batches + 1
    features.cpu()
    return batches * BATCH / (time.perf_counter() - start)


class OpenSlidePatches(torch.utils.data.Dataset):
    def __init__(self, path: Path, locations: list[list[int]]) -> None:
        self.path, self.locations = path, locations
        self.slide: Any = None

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, number: int) -> torch.Tensor:
        self.slide = self.slide or openslide.OpenSlide(self.path)
        patch = self.slide.read_region(self.locations[number], 0, (SIZE, SIZE)).convert("RGB")
        return torch.from_numpy(np.array(patch))


def by_openslide(model: Any, path: Path, locations: Any, device: str) -> tuple[Any, float]:
    """The features, and the patches a second."""
    patches = OpenSlidePatches(path, locations.tolist())
    loader = torch.utils.data.DataLoader(
        patches, BATCH, num_workers=len(os.sched_getaffinity(0)), pin_memory=device != "cpu"
    )
    mean, std = (torch.tensor(model.pretrained_cfg[it], device=device) for it in ("mean", "std"))
    start, features = time.perf_counter(), []
    for batch in loader:
        pixels = (batch.to(device, non_blocking=True) / 255 - mean) / std
        features.append(run(model, pixels.permute(0, 3, 1, 2).contiguous()))
    return torch.cat(features).cpu().numpy(), len(patches) / (time.perf_counter() - start)


def timed_embedding(paths: list[Path], model: Any, **options: Any) -> tuple[float, Any, list[Any]]:
    """The patches a second, one slide's locations, and the first and the last slide's features."""
    with tempfile.TemporaryDirectory() as output:
        start = time.perf_counter()
        outcomes = pathology.embed(paths, output, model, mpp=0.5, **options)
        seconds = time.perf_counter() - start
        assert not any(it.error for it in outcomes), [it.error for it in outcomes]
        assert len({it.patches for it in outcomes}) == 1, "equal slides gave unequal counts"
        files = [h5py.File(it.files[0]) for it in (outcomes[0], outcomes[-1])]
        rate = sum(it.patches for it in outcomes) / seconds
        return rate, files[0]["coords"][:], [it["features"][:] for it in files]


def check(features: list[Any], expected: Any) -> float:
    errors = np.linalg.norm(features - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert errors.max() <= MOST_ERROR, f"features are off by {errors.max():.2%}"
    return float(errors.max())


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data", type=Path, default=Path(__file__).with_name("data"), help="For 5 GB.")
@click.option("--model", "names", type=click.Choice(["vit_small", "vit_large"]), multiple=True)
@click.option("--slides", default=20)
@click.option("--workers", type=int, help="Also time so many Dask workers, with their start.")
@click.option("--device", default="cuda")
def main(
    source: Path, data: Path, names: tuple[str, ...], slides: int, workers: int | None, device: str
) -> None:
    paths = make_slides(source, data / "embedding", slides, device)
    for name in names or ("vit_small", "vit_large"):
        model = globals()[name]().to(device)
        timed_embedding(paths[:1], model, device=device)  # compiles the kernels
        # Before and after, because a GPU's clock drifts as it warms.
        before = synthetic_rate(model, device, 1)
        rate, locations, features = timed_embedding(paths, model, device=device)
        alone = statistics.harmonic_mean([before, synthetic_rate(model, device, 1)])
        print(f"{name}: {rate:,.0f} patches a second, {rate / alone:.1%} of {alone:,.0f}")
        expected, peer = by_openslide(model, paths[0], locations, device)
        error = check(features, expected)
        print(f"  OpenSlide, one slide of {len(locations):,}: {peer:,.0f}; error {error:.1e}")
        if workers:
            spec = f"embedding:{name}"
            rate, _, features = timed_embedding(paths, spec, device=device, workers=workers)
            print(f"  {workers} workers: {rate:,.0f}; error {check(features, expected):.1e}")


if __name__ == "__main__":
    main()
