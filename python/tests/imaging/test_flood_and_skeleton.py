import cupy as cp
import numpy as np
from skimage.morphology import disk

from cucim.skimage import morphology, segmentation
from cucim.skimage.filters import rank
from support.cases import assert_matches, blobs, case, covers, host, noise, table

BYTES, GREY = blobs((37, 45), "uint8"), blobs((7, 9, 11))
LOPSIDED = np.array([[0, 0, 1, 0, 0], [1, 0, 1, 1, 0], [0, 0, 0, 0, 1]], bool)

test_flood = table(
    case(morphology.flood, BYTES // 64, (5, 7)),
    (case(morphology.flood, BYTES, (-3, 20), connectivity=1, tolerance=t) for t in (30.5, 300)),
    case(morphology.flood, BYTES, (20, 20), footprint=host(LOPSIDED), tolerance=70),
    case(morphology.flood, GREY, (3, 4, 5), connectivity=2, tolerance=0.2),
    case(morphology.flood, GREY * np.nan, (3, 4, 5)),
    case(morphology.flood, BYTES[0] // 64, 9),
    case(morphology.flood, BYTES, (37, 0), raises=IndexError),
    case(morphology.flood, BYTES, (0, 0), footprint=np.ones((2, 2)), raises=ValueError),
    case(segmentation.flood_fill, GREY, (0, 0, 0), -1, connectivity=1, tolerance=0.3),
    case(morphology.flood_fill, BYTES // 64, (5, 7), 9, footprint=LOPSIDED),
)


@covers(morphology.flood_fill, "in_place")
def test_flood_fill_in_place():
    image = cp.asarray(BYTES // 64)
    assert morphology.flood_fill(image[::2], (2, 7), 9, in_place=True).data.ptr == image.data.ptr
    assert_matches(image[::2], morphology.flood_fill(BYTES[::2] // 64, (2, 7), 9))


test_skeletonize = table(
    (case(morphology.skeletonize, noise((70, 90)) < share) for share in (0.4, 0.6, 0.75, 0.9)),
    (case(morphology.skeletonize, BYTES // 100, method=method) for method in ("zhang", "lee")),
    case(morphology.skeletonize, noise((20, 30)) < 0.8, method="lee"),
    (case(morphology.skeletonize, noise((7, 9, 11)) < share) for share in (0.3, 0.6, 0.9, 2)),
    case(morphology.skeletonize, GREY > 0.4),
    case(morphology.skeletonize, GREY, method="zhang", raises=ValueError),
    case(morphology.skeletonize, BYTES[0], raises=ValueError),
)

test_local_otsu = table(
    (case(rank.otsu, noise((20, 30), "uint8") % levels, host(disk(2))) for levels in (3, 6, 255)),
    case(rank.otsu, BYTES, host(disk(4))),
)
