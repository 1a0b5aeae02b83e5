"""The image-processing jobs, and the images that they run on."""

import functools
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from skimage.feature import graycomatrix
from skimage.transform import radon


class Input(str):
    """An argument that stands for one of a workload's arrays."""


class Job(NamedTuple):
    function: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def _job(function: str, *arguments: Any, **options: Any) -> Job:
    return Job(function, arguments, options)


RGB, GRAY, BYTES, MASK, PLANAR = map(Input, ["rgb", "gray", "bytes", "mask", "planar"])
DISK_3, DISK_5, QUARTER, CORNER = map(Input, ["disk3", "disk5", "quarter", "corner"])
LABELS, SHIFTED, PALE_MASK = map(Input, ["labels", "shifted", "pale_mask"])
MATRICES, SLICE, SINOGRAM = map(Input, ["matrices", "slice", "sinogram"])
PROPERTIES = "area", "centroid", "bbox", "intensity_mean", "eccentricity"
ANGLES = tuple(np.arange(4) * np.pi / 4)

CUCIM_JOBS = {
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
    "regionprops_table": _job("skimage.measure.regionprops_table", LABELS, GRAY, PROPERTIES),
    "canny": _job("skimage.feature.canny", GRAY, 2),
    "peak_local_max": _job("skimage.feature.peak_local_max", CORNER, min_distance=5),
    "find_boundaries": _job("skimage.segmentation.find_boundaries", LABELS),
    "expand_labels": _job("skimage.segmentation.expand_labels", LABELS, 4),
    "ssim": _job("skimage.metrics.structural_similarity", GRAY, SHIFTED, data_range=1),
    "tv_chambolle": _job("skimage.restoration.denoise_tv_chambolle", GRAY, max_num_iter=20),
    "normalize_colors_pca": _job("core.operations.color.normalize_colors_pca", PLANAR),
    "color_jitter": _job("core.operations.color.color_jitter", PLANAR, 0.3, 0.3, 0.3, 0.1),
}

# cuCIM lacks these, so they are timed beside scikit-image.
NEW_JOBS = {
    "hausdorff_distance": _job("skimage.metrics.hausdorff_distance", MASK, PALE_MASK),
    "graycomatrix": _job("skimage.feature.graycomatrix", BYTES, (1,), ANGLES),
    "graycoprops": _job("skimage.feature.graycoprops", MATRICES),
    "local_binary_pattern": _job("skimage.feature.local_binary_pattern", BYTES, 8, 1, "uniform"),
    "hog": _job("skimage.feature.hog", GRAY),
    "denoise_bilateral": _job("skimage.restoration.denoise_bilateral", GRAY),
}
HEAVY_NEW_JOBS = {
    "denoise_nl_means": _job("skimage.restoration.denoise_nl_means", GRAY),
    "radon": _job("skimage.transform.radon", SLICE),
    "iradon": _job("skimage.transform.iradon", SINOGRAM),
    "iradon_sart": _job("skimage.transform.iradon_sart", SINOGRAM),
}
JOBS = CUCIM_JOBS | NEW_JOBS | HEAVY_NEW_JOBS


class Workload(NamedTuple):
    shape: tuple[int, ...]
    jobs: tuple[str, ...] = tuple(CUCIM_JOBS)
    dtype: str = "float32"  # of the RGB and grey images
    is_single: bool = False  # run under float_precision("single"), which is cuCIM's only way


BYTE_JOBS = "rgb2gray", "rgb2hed", "rgb2lab", "gaussian", "sobel", "rescale_intensity"
MAIN_WORKLOADS = {
    "4096": Workload((4096, 4096)),
    "new_4096": Workload((4096, 4096), tuple(NEW_JOBS)),
    "new_1024": Workload((1024, 1024), tuple(HEAVY_NEW_JOBS)),
}
WORKLOADS = MAIN_WORKLOADS | {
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
    "uint8": Workload((4096, 4096), BYTE_JOBS, "uint8"),
    "uint8_single": Workload((4096, 4096), BYTE_JOBS, "uint8", is_single=True),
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
    gray = (unit[..., 0] + unit[..., 1] + unit[..., 2]) / 3
    gray_bytes, is_float = (gray * 255).astype("u1"), workload.dtype == "float32"
    makers: dict[str, Callable[[], np.ndarray]] = {
        RGB: lambda: unit if is_float else rgb,
        GRAY: lambda: gray if is_float else gray_bytes,
        BYTES: lambda: gray_bytes,
        MASK: lambda: gray < 0.3,
        PALE_MASK: lambda: (gray > 0.5) & (gray < 0.52),
        LABELS: lambda: ndimage.label(gray < 0.3, np.ones((3, 3)))[0],
        SHIFTED: lambda: np.roll(gray, 1, 0),
        PLANAR: lambda: np.moveaxis(rgb, -1, 0),
        DISK_3: lambda: _disk(3),
        DISK_5: lambda: _disk(5),
        MATRICES: lambda: graycomatrix(gray_bytes, (1,), ANGLES),
        SLICE: lambda: gray.astype(float) * _disk(height // 2)[:height, :width],
        SINOGRAM: lambda: ndimage.zoom(4 * radon(makers[SLICE]()[::4, ::4]), (4, 1)),
    }
    used = {one for job in workload.jobs for one in JOBS[job].arguments if isinstance(one, Input)}
    folder.mkdir(parents=True, exist_ok=True)
    for name in used & makers.keys():
        np.save(folder / name, np.ascontiguousarray(makers[name]()))


def _disk(radius: int) -> np.ndarray:
    return np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius


def bind(job: Job, folder: Path, move: Any) -> functools.partial:
    """The job as a call into whichever `cucim` is on the path, its arrays passed through `move`."""

    def resolve(argument: Any) -> Any:
        if argument is CORNER:
            return resolve(GRAY)[:1024, :1024]
        if argument is QUARTER:
            height, width, channels = np.load(folder / f"{RGB}.npy", mmap_mode="r").shape
            return height // 4, width // 4, channels
        return (
            move(np.load(folder / f"{argument}.npy")) if isinstance(argument, Input) else argument
        )

    function = pkgutil.resolve_name(f"cucim.{job.function}")
    return functools.partial(function, *map(resolve, job.arguments), **job.options)
