"""Times `predict` on a pyramid of the rgb workload, beside the network alone, and checks it.

SOURCE should be CMU-1-Small-Region.svs.
"""

import copy
import itertools
import tempfile
import time
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

import click
import numpy as np
import openslide
import torch

import workloads
from cucim import CuImage, pathology
from cucim.clara import write_pyramid
from unet import UNet

TILE, MARGIN, BATCH = 1024, 64, 8  # the defaults of `predict`
CORE = TILE - 2 * MARGIN
LEAST_AGREEMENT = 0.99  # random weights leave many pixels close to a tie


@torch.inference_mode()
def own_rate(network: Any, device: str) -> float:
    """In tiles a second, with half-precision weights and channels last, on synthetic tensors."""
    dtype = torch.float32 if device == "cpu" else torch.float16
    network = copy.deepcopy(network).to(device, dtype, memory_format=torch.channels_last)
    pixels = torch.randn(BATCH, TILE, TILE, 3, device=device, dtype=dtype).permute(0, 3, 1, 2)
    network(pixels).sum().item()
    start, batches = time.perf_counter(), 0
    while time.perf_counter() - start < 1:
        scores, batches = network(pixels), batches + 1
    scores.sum().item()
    return batches * BATCH / (time.perf_counter() - start)


@torch.inference_mode()
def agreement(network: Any, slide: Path, classes: Path, device: str) -> float:
    """With float32 on OpenSlide's pixels, in the parts of some tiles that are not blended."""
    oracle, written, shares = openslide.OpenSlide(slide), openslide.OpenSlide(classes), []
    starts = range(CORE - MARGIN, min(oracle.dimensions) - TILE, 13 * CORE)
    inner = (slice(2 * MARGIN, -2 * MARGIN),) * 2
    for corner in itertools.product(starts, starts):
        pixels, found = (
            np.array(it.read_region(corner, 0, (TILE, TILE)))[..., :3] for it in (oracle, written)
        )
        scaled = torch.from_numpy(pixels).to(device).permute(2, 0, 1)[None] / 127.5 - 1
        expected = network(scaled)[0].argmax(0).cpu().numpy()[inner]
        assert expected.min() < expected.max()
        shares.append(np.mean(found[inner][..., 0] == expected))
    assert min(shares) >= LEAST_AGREEMENT, f"only {min(shares):.2%} of a tile's pixels agree"
    return float(np.mean(shares))


def time_predicting(slide: Path, widths: tuple[int, ...], folder: Path, device: str) -> None:
    network = UNet(widths).to(device)
    options: dict[str, Any] = {"mean": 0.5, "std": 0.5, "device": device}
    pathology.predict(slide, folder / "first", network, mask=np.pad([[1]], (0, 19)), **options)
    before, start = own_rate(network, device), time.perf_counter()
    (outcome,) = pathology.predict(slide, folder / "whole", network, mask=None, **options)
    seconds = time.perf_counter() - start
    assert not outcome.error, outcome.error
    # Before and after, because a GPU's clock drifts as it warms.
    rate, alone = outcome.patches / seconds, harmonic_mean([before, own_rate(network, device)])
    share = agreement(network, slide, next(folder.glob("whole/predictions/*")), device)
    print(
        f"U-Net {widths}: {outcome.patches:,} tiles in {seconds:.2f} s, {rate / alone:.1%} of its "
        f"own {alone:.0f} a second; {share:.3%} of pixels agree with float32"
    )


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data", type=Path, default=Path(__file__).with_name("data"), help="For 2 GB.")
@click.option("--device", default="cuda")
def main(source: Path, data: Path, device: str) -> None:
    flat, slide = CuImage(workloads.build("rgb", source, data)), data / "predicting.tif"
    write_pyramid(slide, flat, compression="copy", device=device)
    for widths in (32, 64, 128, 256), (16, 32, 64):
        with tempfile.TemporaryDirectory() as folder:
            time_predicting(slide, widths, Path(folder), device)


if __name__ == "__main__":
    main()
