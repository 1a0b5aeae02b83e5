"""Times `embed` over 20 pyramids of 10,000 patches, from the first opening to the last file.

It is set beside the model alone on synthetic tensors, and beside a `DataLoader` over OpenSlide.
Then whole commands are timed. Features must match those of float32 on OpenSlide's pixels. The
models have random weights. SOURCE should be CMU-1-Small-Region.svs.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import h5py
import numpy as np
import openslide
import safetensors.torch
import tifffile
import timm
import torch

import workloads
from cucim import CuImage, pathology
from cucim.clara import write_pyramid

SIZE, BATCH, TILE = 224, 256, 240
TISSUE_TILES, MARGIN_TILES = 94, 8  # on a side, which makes about 10,000 patches
MEAN = STD = 0.5
LEAST_COSINE, CHECKED = 0.9999, 1024  # patches of each file that is checked
COPIES = 100


def network(name: str) -> Any:
    torch.manual_seed(0)
    return timm.create_model(f"{name}_patch16_224", num_classes=0).eval()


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


def run(model: Any, pixels: torch.Tensor, is_mixed: bool = True) -> torch.Tensor:
    with torch.no_grad(), torch.autocast("cuda", torch.float16, is_mixed and pixels.is_cuda):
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


def by_openslide(model: Any, path: Path, locations: Any, is_mixed: bool) -> tuple[Any, float]:
    """The features, and the patches a second."""
    patches, device = OpenSlidePatches(path, locations.tolist()), next(model.parameters()).device
    workers = min(len(os.sched_getaffinity(0)), -(-len(patches) // BATCH))
    loader = torch.utils.data.DataLoader(
        patches, BATCH, num_workers=workers, pin_memory=device.type != "cpu"
    )
    start, features = time.perf_counter(), []
    for batch in loader:
        pixels = (batch.to(device, non_blocking=True) / 255 - MEAN) / STD
        features.append(run(model, pixels.permute(0, 3, 1, 2).contiguous(), is_mixed))
    return torch.cat(features).cpu(), len(patches) / (time.perf_counter() - start)


def checked(output: Path, model: Any, slide: Path) -> str:
    """All slides are copies of one. Every file is compared with float32 on OpenSlide's pixels."""
    files = [h5py.File(it) for it in sorted(output.glob("features/*.h5"))]
    locations = files[0]["coords"][:]
    some = np.unique(np.linspace(0, len(locations) - 1, CHECKED).astype(int))
    expected, _ = by_openslide(model, slide, locations[some], is_mixed=False)
    least = 1.0
    for file in files:
        assert np.array_equal(file["coords"], locations), "equal slides gave unequal patches"
        features = torch.from_numpy(file["features"][:][some])
        least = min(least, float(torch.cosine_similarity(features, expected).min()))
    assert least >= LEAST_COSINE, f"the least cosine is {least}"
    way = {**files[0].attrs, **files[0]["features"].attrs}["way"]
    return f"{len(files) * len(locations):,} patches in {way}, least cosine {least:.6f}"


def time_cohort(model: Any, paths: list[Path], folder: Path, device: str) -> None:
    options: dict[str, Any] = {"mpp": 0.5, "mean": MEAN, "std": STD, "device": device}
    pathology.embed(paths[:1], folder / "first", model, **options)  # compiles our kernels
    before = synthetic_rate(model, device, 1)  # and after, since a GPU's clock drifts as it warms
    start = time.perf_counter()
    outcomes = pathology.embed(paths, output := folder / "cohort", model, **options)
    rate = sum(it.patches for it in outcomes) / (time.perf_counter() - start)
    assert not any(it.error for it in outcomes), [it.error for it in outcomes]
    alone = statistics.harmonic_mean([before, synthetic_rate(model, device, 1)])
    print(f"  cohort: {rate:,.0f} a second; {checked(output, model, paths[0])}")
    first, *_, last = sorted(it.files[0].stat().st_mtime for it in outcomes)
    print(
        f"  after the first slide: {outcomes[0].patches * (len(paths) - 1) / (last - first):,.0f}"
    )
    _, peer = by_openslide(model, paths[0], h5py.File(outcomes[0].files[0])["coords"][:], True)
    print(f"  in mixed float16: the model alone {alone:,.0f}; over OpenSlide {peer:,.0f}")


def time_command(model: Any, paths: list[Path], folder: Path, device: str) -> None:
    safetensors.torch.save_file(model.state_dict(), weights := folder / "model.safetensors")
    words = [sys.executable, "-m", "cucim", "embed", *paths, "-o", output := folder / "command"]
    words += ["--model", model.pretrained_cfg["architecture"], "--weights", weights]
    words += ["--mean", MEAN, "--std", STD, "--device", device]
    start = time.time()
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    seconds = time.time() - start
    if done.returncode:
        sys.exit(done.stderr)
    print(f"  command on {len(paths)}: {seconds:.1f} s; {checked(output, model, paths[0])}")
    print(
        f"  the model had loaded after {(output / 'embedding.json').stat().st_mtime - start:.1f} s"
    )


def copies_of(source: Path, folder: Path) -> list[Path]:
    return [Path(shutil.copy(source, folder / f"{it}{source.suffix}")) for it in range(COPIES)]


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data", type=Path, default=Path(__file__).with_name("data"), help="For 6 GB.")
@click.option("--model", "names", type=click.Choice(["vit_small", "vit_large"]), multiple=True)
@click.option("--slides", default=20, help="The size of the cohort, or 0 to time only commands.")
@click.option("--device", default="cuda")
def main(source: Path, data: Path, names: tuple[str, ...], slides: int, device: str) -> None:
    cohort = make_slides(source, data / "embedding", slides, device) if slides else []
    for name in names or ("vit_small", "vit_large"):
        print(name)
        with tempfile.TemporaryDirectory() as scratch:
            model, folder = network(name).to(device), Path(scratch)
            if cohort:
                time_cohort(model, cohort, folder, device)
            if name == "vit_small":
                time_command(model, copies_of(source, folder), folder, device)
            else:
                time_command(model, [workloads.build("rgb", source, data)], folder, device)


if __name__ == "__main__":
    main()
