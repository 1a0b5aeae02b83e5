"""The image-processing jobs, and the images that they run on."""

import functools
import pkgutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Input(str):
    """An argument that stands for one of a workload's arrays."""


class Job(NamedTuple):
    function: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def _job(function: str, *arguments: Any, **options: Any) -> Job:
    return Job(function, arguments, options)


RGB, GRAY, BYTES, MASK, PLANAR = map(Input, ["rgb", "gray", "bytes", "mask", "planar"])
DISK_3, DISK_5, QUARTER = map(Input, ["disk3", "disk5", "quarter"])

JOBS = {
    "rgb2gray": _job("skimage.color.rgb2gray", RGB),
    "rgb2hed": _job("skimage.color.rgb2hed", RGB),
    "rgb2lab": _job("skimage.color.rgb2lab", RGB),
    "rgb2hsv": _job("skimage.color.rgb2hsv", RGB),
    "gaussian": _job("skimage.filters.gaussian", GRAY, sigma=3),
    "gaussian_rgb": _job("skimage.filters.gaussian", RGB, sigma=2, channel_axis=-1),
    "sobel": _job("skimage.filters.sobel", GRAY),
    "median": _job("skimage.filters.median", BYTES, DISK_3),
    "threshold_otsu": _job("skimage.filters.threshold_otsu", BYTES),
    "threshold_sauvola": _job("skimage.filters.threshold_sauvola", GRAY, 25),
    "unsharp_mask": _job("skimage.filters.unsharp_mask", GRAY, 2),
    "frangi": _job("skimage.filters.frangi", GRAY, sigmas=(1, 2, 3)),
    "equalize_adapthist": _job("skimage.exposure.equalize_adapthist", GRAY),
    "rescale_intensity": _job("skimage.exposure.rescale_intensity", GRAY),
    "resize": _job("skimage.transform.resize", RGB, QUARTER, anti_aliasing=True),
    "rotate": _job("skimage.transform.rotate", RGB, 30),
    "opening_bool": _job("skimage.morphology.opening", MASK, DISK_5),
    "dilation_u8": _job("skimage.morphology.dilation", BYTES, DISK_5),
    "remove_small_objects": _job("skimage.morphology.remove_small_objects", MASK, max_size=63),
    "label": _job("skimage.measure.label", MASK),
    "edt": _job("core.operations.morphology.distance_transform_edt", MASK),
    "normalize_colors_pca": _job("core.operations.color.normalize_colors_pca", PLANAR),
    "color_jitter": _job("core.operations.color.color_jitter", PLANAR, 0.3, 0.3, 0.3, 0.1),
}


class Workload(NamedTuple):
    shape: tuple[int, ...]
    jobs: tuple[str, ...] = tuple(JOBS)
    dtype: str = "float32"  # of the RGB and grey images


WORKLOADS = {
    "4096": Workload((4096, 4096)),
    "odd": Workload((3001, 2999)),
    "patch": Workload((256, 256)),
    "volume": Workload(
        (192, 256, 256),
        (
            "gaussian",
            "sobel",
            "threshold_otsu",
            "threshold_sauvola",
            "unsharp_mask",
            "equalize_adapthist",
            "rescale_intensity",
            "remove_small_objects",
            "label",
            "edt",
        ),
    ),
    "uint8": Workload(
        (4096, 4096),
        ("rgb2gray", "rgb2hed", "rgb2lab", "gaussian", "sobel", "rescale_intensity"),
        "uint8",
    ),
}


def read_tissue(path: Path) -> np.ndarray:
    """1024 px of tissue from CMU-1-Small-Region.svs or a slide like it, or a whole PNG picture."""
    if path.suffix == ".png":
        from PIL import Image

        return np.asarray(Image.open(path).convert("RGB"))
    import openslide

    return np.asarray(openslide.OpenSlide(path).read_region((700, 1900), 0, (1024, 1024)))[..., :3]


def save_inputs(tissue: np.ndarray, workload: Workload, folder: Path) -> None:
    """Mirror the tissue out to the workload's size. A volume drifts across it, plane by plane."""
    *depth, height, width = workload.shape
    rgb = np.pad(tissue, ((0, height), (0, width), (0, 0)), "symmetric")
    if depth:
        rgb = np.stack([rgb[z : z + height, z : z + width] for z in range(depth[0])])
    else:
        rgb = rgb[:height, :width]
    unit = rgb.astype("f4") / 255
    gray = unit.mean(-1)
    gray_bytes, is_float = (gray * 255).astype("u1"), workload.dtype == "float32"
    arrays = {
        RGB: unit if is_float else rgb,
        GRAY: gray if is_float else gray_bytes,
        BYTES: gray_bytes,
        MASK: gray < 0.3,
        PLANAR: np.moveaxis(rgb, -1, 0),
        **{
            name: np.hypot(*np.ogrid[-r : r + 1, -r : r + 1]) <= r
            for name, r in [(DISK_3, 3), (DISK_5, 5)]
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / name, np.ascontiguousarray(array))


def bind(job: Job, folder: Path, move: Any) -> functools.partial:
    """The job as a call into whichever `cucim` is on the path, its arrays passed through `move`."""

    def resolve(argument: Any) -> Any:
        if argument is QUARTER:
            height, width, channels = np.load(folder / f"{RGB}.npy", mmap_mode="r").shape
            return height // 4, width // 4, channels
        return (
            move(np.load(folder / f"{argument}.npy")) if isinstance(argument, Input) else argument
        )

    function = pkgutil.resolve_name(f"cucim.{job.function}")
    return functools.partial(function, *map(resolve, job.arguments), **job.options)
