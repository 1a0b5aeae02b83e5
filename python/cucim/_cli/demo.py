"""``cucim demo``."""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._cli.measure import PATCH_SIDE, measure, write_sample_slide
from cucim._cli.options import SLIDE
from cucim._cli.output import output_option, print_table, save_picture
from cucim.clara import CuImage

_DECODER_NAMES = {"cpu": "the CPU", "kernels": "anyCIM's GPU kernels", "rocjpeg": "rocJPEG"}


def _best_device() -> tuple[int | None, str]:
    try:
        gpu = _native.current_device()
    except RuntimeError:
        return None, "cpu (there is no usable GPU; `cucim doctor` says why)"
    return gpu, f"cuda:{gpu} ({_native.describe_machine().device_names[gpu]})"


def _contact_sheet(patches: NDArray[Any]) -> NDArray[Any]:
    """Sixteen patches, four by four, in a form that any picture file holds."""
    shown = patches[:16, ..., : 3 if patches.shape[-1] >= 3 else 1]
    if shown.dtype != np.uint8:
        shown = np.interp(shown, (np.nanmin(shown), np.nanmax(shown)), (0, 255)).astype(np.uint8)
    framed = np.pad(shown, ((0, 0), (2, 2), (2, 2), (0, 0)), constant_values=255)
    return np.vstack([np.hstack(list(row)) for row in np.split(framed, 4)])


@click.command()
@click.argument("slide", type=SLIDE, required=False)
@output_option(default="cucim-demo.png")
def demo(slide: str | None, output: Path) -> None:
    """Time the reading of patches, and save a picture of some.

    It uses a GPU if there is one. With no SLIDE, it builds a slide from scikit-image's picture of
    tissue.
    """
    gpu, device_name = _best_device()
    with tempfile.TemporaryDirectory() as folder:
        path = slide or str(Path(folder, "sample.tif"))
        if not slide:
            write_sample_slide(Path(path))
        image = CuImage(path)
        result = measure(path, gpu)
    save_picture(output, _contact_sheet(result.last_batch), image)
    width, height = image.size("XY")

    decoders = [f"{_DECODER_NAMES[name]} ({count:,} tiles)" for name, count in result.tiles.items()]
    rows = {
        "slide": f"{slide or 'built from a picture of tissue'}, {width} x {height}",
        "device": device_name,
        "decoder": ", ".join(decoders) or "none (the patches were blank)",
        "speed": f"{result.patches_per_second:,.0f} patches of {PATCH_SIDE} px a second",
    }
    if gpu is not None:
        difference = f"at most {result.largest_error} from" if result.largest_error else "equal to"
        rows["pixels"] = f"{difference} the CPU's"
    print_table({**rows, "picture": output})
