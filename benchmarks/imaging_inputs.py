"""The images that the image functions are timed on, all made from one piece of real tissue."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from skimage import color, feature, measure, morphology, transform


class Workload(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    is_view: bool = False  # cut from a wider array, and so not contiguous


WORKLOADS = {
    "large": Workload((4096, 4096), "float32"),
    "odd": Workload((3001, 2999), "uint8"),
    "view": Workload((2000, 2600), "uint16", is_view=True),
    "patch": Workload((256, 256), "float32"),
    "volume": Workload((120, 200, 256), "float32"),
}


def read_tissue(slide: Path) -> np.ndarray:
    """1024 px of tissue from CMU-1-Small-Region.svs, or a slide like it."""
    import openslide

    return np.asarray(openslide.OpenSlide(slide).read_region((700, 1900), 0, (1024, 1024)))[..., :3]


class Inputs:
    """The arrays of one workload, by name. Each is made at first use, and kept in a folder."""

    def __init__(self, root: Path, workload: str, shrink: int) -> None:
        shape, self._dtype, self._is_view = WORKLOADS[workload]
        self.shape = tuple(max(side // shrink, 16) for side in shape)
        self._root, self._prefix = root, f"{workload}-{shrink}"

    def __getitem__(self, name: str) -> np.ndarray:
        path = self._root / f"{self._prefix}-{name}.npy"
        if not path.exists():
            draft = path.with_stem(f"{path.stem}-{os.getpid()}")
            np.save(draft, np.ascontiguousarray(MAKERS[name](self)))
            draft.replace(path)
        return np.load(path, mmap_mode="c").view(np.ndarray)

    def moved(self, name: str, xp: Any) -> Any:
        """As an array of NumPy or CuPy."""
        array = self[name]
        if not self._is_view or array.shape[:2] != self.shape:
            return xp.asarray(array)
        margins = [(0, 0), (3, 6), *[(0, 0)] * (array.ndim - 2)]
        return xp.asarray(np.pad(array, margins))[:, 3:-6]

    def tissue(self) -> np.ndarray:
        """It is mirrored out to the workload's size. A volume drifts across it, plane by plane."""
        *depth, height, width = self.shape
        margins = (0, height), (0, width), (0, 0)
        rgb = np.pad(np.load(self._root / "tissue.npy"), margins, "symmetric")
        if not depth:
            return rgb[:height, :width]
        return np.stack([rgb[z : z + height, z : z + width] for z in range(depth[0])])

    def typed(self, unit: np.ndarray) -> np.ndarray:
        if self._dtype == "float32":
            return unit
        return (unit * np.iinfo(self._dtype).max).astype(self._dtype)

    def random(self, *shape: int) -> np.ndarray:
        return np.random.default_rng(0).random(shape, np.float32)

    def seeds(self, count: int, kinds: int) -> np.ndarray:
        seeds = np.zeros(self.shape, np.int32)
        places = np.random.default_rng(0).choice(seeds.size, count, replace=False)
        seeds.flat[places] = np.arange(count) % kinds + 1
        return seeds


def _dithered(inputs: Inputs) -> np.ndarray:
    """Noise within one level gives 16-bit and float images as many values as real ones have."""
    rgb = inputs["rgb8"]
    return (rgb + inputs.random(*rgb.shape)) / np.float32(256)


def _blur(side: int) -> np.ndarray:
    """Tilted, so that it is no product of a row and a column."""
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    weights = np.exp(-3 * (y * y + x * y + x * x))
    return (weights / weights.sum()).astype(np.float32)


def _circle(inputs: Inputs) -> np.ndarray:
    side = min(inputs.shape)
    return inputs["unit"][:side, :side].astype(float) * morphology.disk(side // 2)[:side, :side]


def _fixed(array: np.ndarray) -> Callable[[Inputs], np.ndarray]:
    return lambda _: array


MAKERS: dict[str, Callable[[Inputs], Any]] = {
    # In the workload's type
    "gray": lambda of: of.typed(of["unit"]),
    "gray2": lambda of: of.typed(of["unit2"]),
    "rgb": lambda of: of.typed(of["unit_rgb"]),
    "rgb2": lambda of: of.typed(of["unit_rgb"][::-1] ** 2),
    "rgba": lambda of: np.concatenate([of["rgb"], of["gray2"][..., None]], axis=-1),
    "planar": lambda of: np.moveaxis(of["rgb"], -1, 0),
    "batch": lambda of: np.stack([np.roll(of["planar"], 9 * i, -1) for i in range(16)]),
    "stack": lambda of: of["batch"][:, 0],
    "template": lambda of: of["gray"][(slice(5, 36),) * len(of.shape)],
    "lowered": lambda of: of.typed(np.maximum(of["unit"] - np.float32(0.1), 0)),
    # In one type, whatever the workload's
    "rgb8": Inputs.tissue,
    "planar8": lambda of: np.moveaxis(of["rgb8"], -1, 0),
    "unit_rgb": _dithered,
    "unit": lambda of: of["unit_rgb"] @ np.full(3, 0.333, np.float32),
    "unit2": lambda of: np.roll(of["unit"] ** 1.2, (2, 3), (0, 1)),
    "gray8": lambda of: (of["unit"] * 255).astype(np.uint8),
    "gray12": lambda of: (of["unit"] * 4095).astype(np.uint16),
    "smooth": lambda of: ndimage.gaussian_filter(of["unit"], 2),
    "relief": lambda of: of["smooth"] + 1e-6 * np.random.default_rng(0).random(of.shape),
    "lab": lambda of: color.rgb2lab(of["unit_rgb"]),
    "lab2": lambda of: np.roll(of["lab"], 5, 0),
    "luv": lambda of: color.rgb2luv(of["unit_rgb"]),
    "lch": lambda of: color.lab2lch(of["lab"]),
    "stains": lambda of: color.rgb2hed(of["unit_rgb"]).astype(np.float32),
    "hessian": lambda of: np.stack([of["unit"], of["smooth"], of["unit2"]]),
    "sums": lambda of: transform.integral_image(of["gray"]),
    "positions": lambda of: np.indices(of.shape, np.float32) + 8 * of["smooth"],
    "matrices": lambda of: feature.graycomatrix(of["gray8"], (1, 3), (0, 1, 2)),
    "circle": _circle,
    "sinogram": lambda of: ndimage.zoom(4 * transform.radon(of["circle"][::4, ::4]), (4, 1)),
    # Masks and labels
    "mask": lambda of: of["unit"] < 0.3,
    "mask2": lambda of: of["smooth"] < 0.5,
    "sparse": lambda of: of["few_seeds"] == 0,
    "labels": lambda of: measure.label(of["mask"]).astype(np.int32),
    "labels2": lambda of: measure.label(of["mask2"]).astype(np.int32),
    "classes": lambda of: (of["smooth"] * 6).astype(np.uint8),
    "seeds": lambda of: of.seeds(of["unit"].size // 1000 + 2, 2**30),
    "few_seeds": lambda of: of.seeds(16, 16),
    "two_classes": lambda of: (of["smooth"] < 0.4) + 2 * (of["smooth"] > 0.6).astype(np.int32),
    "keys": lambda of: np.arange(of["labels"].max() + 1, dtype=np.int32),
    "values": lambda of: of.random(len(of["keys"])),
    # Small arguments
    **{f"disk{radius}": _fixed(morphology.disk(radius)) for radius in (1, 3, 5, 10, 20)},
    **{f"box{side}": _fixed(np.ones((side, side), np.uint8)) for side in (3, 5, 15, 31)},
    "ball2": _fixed(morphology.ball(2)),
    "blur5": _fixed(_blur(5)),
    "blur15": _fixed(_blur(15)),
    "mu": lambda of: measure.moments_central(of["smooth"].astype(float)),
    "nu": lambda of: measure.moments_normalized(of["mu"]),
    "points": lambda of: np.argwhere(of["mask"]).astype(np.float32),
    "outline": lambda of: np.cumsum(of.random(2000, 2).astype(float) - 0.5, axis=0),
    "matrix": _fixed(np.array([[0.95, 0.1, 4], [-0.12, 1.02, 7], [1e-5, 0, 1]])),
    "descriptors": lambda of: of.random(of.shape[0], 128),
    "descriptors2": lambda of: of["descriptors"][::-2] ** 1.3,
}
