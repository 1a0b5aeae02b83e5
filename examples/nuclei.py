"""Find and measure the nuclei in a region of an H&E slide, and draw their outlines.

python examples/nuclei.py CMU-1-Small-Region.svs nuclei.jpg --location 950 2150 --size 640 400
"""

import argparse
from typing import Any

from cucim.core.operations.morphology import distance_transform_edt
from cucim.skimage import color, feature, filters, measure, morphology, segmentation


def find_nuclei(rgb: Any, xp: Any) -> tuple[Any, dict[str, Any]]:
    """A label image and a table. `xp` is cupy for an image on the GPU, and numpy otherwise."""
    haematoxylin = filters.gaussian(color.rgb2hed(rgb)[..., 0], sigma=1)
    mask = haematoxylin > filters.threshold_otsu(haematoxylin)
    mask = morphology.opening(mask, morphology.disk(2))
    depth = distance_transform_edt(mask)
    peaks = feature.peak_local_max(depth, min_distance=5, exclude_border=False)
    markers = xp.zeros(mask.shape, xp.int32)
    markers[peaks[:, 0], peaks[:, 1]] = xp.arange(1, len(peaks) + 1, dtype=xp.int32)
    labels = segmentation.watershed(-depth, markers, mask=mask)
    properties = "label", "area", "centroid", "eccentricity", "intensity_mean"
    return labels, measure.regionprops_table(labels, haematoxylin, properties)


def main() -> None:
    import numpy as np
    from PIL import Image

    from cucim import CuImage
    from cucim.skimage.util import img_as_ubyte

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide")
    parser.add_argument("picture", help="the file to write")
    parser.add_argument("--location", type=int, nargs=2, default=(0, 0), metavar=("X", "Y"))
    parser.add_argument("--size", type=int, nargs=2, default=(1024, 1024), metavar=("W", "H"))
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    if options.device == "cuda":
        import cupy as xp
    else:
        xp = np

    region = CuImage(options.slide).read_region(
        options.location, options.size, device=options.device
    )
    rgb = xp.asarray(region)[..., :3]
    labels, table = find_nuclei(rgb, xp)
    outlined = img_as_ubyte(segmentation.mark_boundaries(rgb, labels, color=(0, 1, 0.3)))
    Image.fromarray(outlined if xp is np else outlined.get()).save(options.picture, quality=90)
    print(f"{len(table['label'])} nuclei")


if __name__ == "__main__":
    main()
