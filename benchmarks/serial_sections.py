"""The landmark error of registering serial sections, beside elastix's if it is installed.

Each subfolder of FOLDER holds sections of one specimen as NAME.jpg, with landmarks in NAME.csv as
in BIRL. The moving picture is turned at random, and every other one is mirrored. elastix has no
search for that, so it gets the pictures as they were scanned.
"""

import argparse
import importlib.util
import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

from cucim.pathology import register


def read_section(path: Path) -> tuple[Image.Image, Any]:
    picture = Image.open(path).convert("RGB")
    points = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)[:, 1:]
    is_of_larger_picture = points.max() > max(picture.size)  # ten times, in the public data set
    return picture, points / (10 if is_of_larger_picture else 1)


def turned(picture: Image.Image, points: Any, degrees: float, mirrored: bool) -> tuple[Any, Any]:
    points = points - np.divide(picture.size, 2)
    if mirrored:
        picture, points = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT), points * (-1, 1)
    picture = picture.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return picture, points @ [[cos, -sin], [sin, cos]] + np.divide(picture.size, 2)


def with_anycim(fixed: Image.Image, moving: Image.Image, points: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "fixed.tif"), Path(folder, "moving.tif")
        for path, picture in zip(paths, (fixed, moving), strict=True):
            tifffile.imwrite(path, np.asarray(picture), tile=(256, 256))
        return register(*paths, device="cpu").to_moving(points)


def with_elastix(fixed: Image.Image, moving: Image.Image, points: Any) -> Any:
    """Its default rigid, affine and B-spline stages, the last with a grid of 64 pixels."""
    itk: Any = importlib.import_module("itk")
    first, second = (
        itk.image_from_array(255 - np.asarray(it.convert("L"), "f4")) for it in (fixed, moving)
    )
    stages = itk.ParameterObject.New()
    for stage in ("rigid", 4), ("affine", 4), ("bspline", 4, 64.0):
        stages.AddParameterMap(stages.GetDefaultParameterMap(*stage))
    stages.SetParameter(0, "AutomaticTransformInitialization", "true")
    _, found = itk.elastix_registration_method(first, second, parameter_object=stages)
    with tempfile.TemporaryDirectory() as folder:
        field = np.asarray(
            itk.transformix_deformation_field(second, found, output_directory=folder)
        )
    return points + np.transpose(
        [ndimage.map_coordinates(field[..., n], points.T[::-1], order=1) for n in (0, 1)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    specimens = (sorted(it.glob("*.jpg")) for it in sorted(options.folder.iterdir()) if it.is_dir())
    pairs = [pair for paths in specimens for pair in itertools.permutations(paths, 2)]
    methods = [with_anycim, *[with_elastix] * bool(importlib.util.find_spec("itk"))]
    for method in methods:
        rng, errors, seconds = np.random.default_rng(options.seed), [], []
        for number, paths in enumerate(pairs):
            (fixed, ours), (moving, theirs) = map(read_section, paths)
            if method is with_anycim:
                moving, theirs = turned(moving, theirs, rng.uniform(0, 360), number % 2 == 1)
            count, start = min(len(ours), len(theirs)), time.perf_counter()
            misses = method(fixed, moving, ours[:count]) - theirs[:count]
            seconds.append(time.perf_counter() - start)
            errors.append(100 * np.median(np.hypot(*misses.T)) / np.hypot(*fixed.size))
        print(f"{method.__name__}: {np.round(errors, 2)} % of the diagonal")
        print(f"  median {np.median(errors):.2f}%, worst {max(errors):.2f}%")
        print(f"  median {np.median(seconds):.1f} s, worst {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
