"""What the commands print and save."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from cucim._files import atomic_path
from cucim._slides.stores.urls import without_secrets
from cucim._text import printable
from cucim.clara._image import CuImage, address_of


def print_table(rows: Mapping[str, object]) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        click.echo(printable(f"{name:<{width}}  {value}"))


def report_outcomes(outcomes: Sequence[Any], output: Path) -> None:
    """Of a job over many slides. The command fails if any slide did."""
    failures = {it.slide: it.error for it in outcomes if it.error}
    done = len(outcomes) - len(failures)
    click.echo(printable(f"{done} of {len(outcomes)} slides are in {output}"))
    if failures:
        click.echo(f"{len(failures)} failed, and another run will try again:", err=True)
        for path, error in zip(map(without_secrets, failures), failures.values(), strict=True):
            click.echo(printable(f"  {error}" if path in error else f"  {path}: {error}"), err=True)
        raise click.exceptions.Exit(1)


def _write_png(path: Path, pixels: NDArray[Any]) -> None:
    import imagecodecs

    if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[-1] > 4:
        raise ValueError(
            f"PNG cannot hold {pixels.shape[-1]} channels of {pixels.dtype}; use .tif or .npy"
        )
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))


def _write_jpeg(path: Path, pixels: NDArray[Any]) -> None:
    from PIL import Image

    picture = Image.fromarray(
        np.ascontiguousarray(pixels if pixels.shape[-1] > 1 else pixels[..., 0])
    )
    picture.save(path, "JPEG", quality=90)


def _write_tiff(path: Path, pixels: NDArray[Any]) -> None:
    import tifffile

    channels = pixels.shape[-1]
    tifffile.imwrite(
        path,
        pixels[..., 0] if channels == 1 else pixels,
        photometric="rgb" if channels in (3, 4) else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        compression="zlib",
        bigtiff=pixels.nbytes > 2**31,
    )


def _write_npy(path: Path, pixels: NDArray[Any]) -> None:
    with path.open("wb") as file:
        np.save(file, pixels)


_WRITERS: dict[str, Callable[[Path, NDArray[Any]], None]] = {
    ".png": _write_png,
    ".jpg": _write_jpeg,
    ".jpeg": _write_jpeg,
    ".tif": _write_tiff,
    ".tiff": _write_tiff,
    ".npy": _write_npy,
}


def output_option(
    takes_jpeg: bool = False, **settings: Any
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """JPEG changes the pixels, so it is only for pictures that are made to be looked at."""
    suffixes = [it for it, write in _WRITERS.items() if takes_jpeg or write is not _write_jpeg]

    def check_suffix(context: click.Context, parameter: click.Parameter, path: Path) -> Path:
        if path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"the name must end in one of {', '.join(suffixes)}")
        return path

    return click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        callback=check_suffix,
        help=f"The picture to write. Its suffix gives the format: {', '.join(suffixes)}.",
        show_default=True,
        **settings,
    )


def save_picture(path: Path, pixels: NDArray[Any], slide: CuImage | None) -> None:
    """Write `pixels`, of shape (height, width, channels), unless that would replace `slide`."""
    if slide and (address := address_of(slide)):
        address.refuse_as_output(path)
    with atomic_path(path) as draft:
        _WRITERS[path.suffix.lower()](draft, pixels)
