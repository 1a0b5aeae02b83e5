import cupy as cp
import numpy as np
import pytest
import skimage.measure
from skimage.measure._regionprops import COL_DTYPES

from cucim.skimage import measure
from support.cases import assert_matches, blobs, case, covers, noise, table

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def regions(shape, seed=0):
    """Lopsided regions that touch, have holes and come in pieces, with gaps in their numbers."""
    labels = (blobs(shape, "float64", seed, sigma=3) * 6).astype(np.int32) * 3
    return labels * (noise(shape, seed=seed) < 0.9)


FLAT, SOLID = regions((41, 53)), regions((7, 12, 13)).astype(np.uint8)
GREY, COLOUR = noise(FLAT.shape, "float64"), noise((*FLAT.shape, 3), "uint8")
ARRAYS = [name for name, dtype in COL_DTYPES.items() if dtype is object]
NUMBERS = [name for name in COL_DTYPES if name not in ARRAYS]
OF_INTENSITY = [name for name in NUMBERS if "intensity" in name or "weighted" in name]
FLAT_ONLY = "eccentricity", "orientation", "perimeter", "perimeter_crofton"


def whole(*args, **kwargs):
    """scikit-image's properties with `to_table=False`, so that each has one tolerance."""
    found = skimage.measure.regionprops(*args[:2], spacing=kwargs.get("spacing"))
    return {
        name: np.array([region[name] for region in found], COL_DTYPES[name]) for name in args[2]
    }


def tabled(labels, image, names, **options):
    return case(
        measure.regionprops_table, labels, image, names, to_table=False, oracle=whole, **options
    )


def without_hu(names):
    return [name for name in names if not name.endswith("_hu")]


def pixels(mask):
    return mask.sum()


def half_range(mask, image):
    xp = cp if isinstance(image, cp.ndarray) else np
    return xp.stack([image[mask].max(), image[mask].min()]) / 2


test_tables = table(
    tabled(FLAT, GREY, NUMBERS),
    tabled(FLAT, COLOUR, OF_INTENSITY),
    tabled(FLAT, GREY, without_hu(NUMBERS), spacing=0.5),
    tabled(FLAT, GREY, [n for n in without_hu(NUMBERS) if "perim" not in n], spacing=(2, 0.7)),
    tabled(
        SOLID,
        noise(SOLID.shape, "float64"),
        [name for name in without_hu(NUMBERS) if name not in FLAT_ONLY],
        spacing=(2, 1, 0.5),
    ),
    case(measure.regionprops_table, FLAT),
    case(measure.regionprops_table, FLAT * 100_000 - 5, cache=False),
    case(
        measure.regionprops_table, FLAT, COLOUR, ["inertia_tensor", "mean_intensity"], separator="_"
    ),
    case(measure.regionprops_table, FLAT, GREY, ["Area"], extra_properties=[pixels, half_range]),
    case(measure.regionprops_table, FLAT, COLOUR, [], extra_properties=[half_range]),
    case(measure.regionprops_table, FLAT * 0, GREY, NUMBERS),
    case(measure.regionprops_table, FLAT, np.where(GREY < 0.003, np.nan, GREY), OF_INTENSITY[2:7]),
    case(measure.regionprops_table, FLAT > 0, raises=TypeError),
    case(measure.regionprops_table, FLAT[0], raises=TypeError),
    case(measure.regionprops_table, FLAT, GREY.T, raises=ValueError),
    case(measure.regionprops_table, FLAT, spacing=(1, 2, 3), raises=ValueError),
    case(measure.regionprops_table, FLAT, None, ["intensity_mean"], raises=AttributeError),
    case(measure.regionprops_table, FLAT, None, ["colour"], raises=AttributeError),
    case(measure.regionprops_table, SOLID, None, ["orientation"], raises=NotImplementedError),
    case(
        measure.regionprops_table, FLAT, None, ["moments_hu"], spacing=2, raises=NotImplementedError
    ),
)


@pytest.mark.sanitize
@covers(
    measure.regionprops,
    "label_image",
    "intensity_image",
    "cache",
    "extra_properties",
    "spacing",
    "offset",
)
@pytest.mark.parametrize(
    ("labels", "image"), [(FLAT, COLOUR), (SOLID, noise(SOLID.shape, "float64"))]
)
def test_objects_have_scikit_images_properties(labels, image):
    options = {"spacing": 2.0, "offset": [3, 5, 7][: labels.ndim], "extra_properties": [pixels]}
    ours = measure.regionprops(cp.asarray(labels), cp.asarray(image), False, **options)
    theirs = skimage.measure.regionprops(labels, image, **options)
    for region, expected in zip(ours, theirs, strict=True):
        assert set(region) >= set(expected)
        assert region.slice == expected.slice
        assert repr(region) == repr(expected)
        for name in {*ARRAYS, "area", "bbox", "centroid", "moments", "pixels", "max_intensity"} - {
            "slice"
        }:
            assert_matches(region[name], getattr(expected, name))
    assert ours[0] == ours[0] != ours[1]


@covers(measure.regionprops_table, "batch_processing", "copy_output_to_host")
def test_a_table_on_the_host_holds_only_numpy():
    names = "label", "centroid", "image", "slice"
    options = {"batch_processing": False, "copy_output_to_host": True}
    ours = measure.regionprops_table(cp.asarray(FLAT), properties=names, **options)
    theirs = skimage.measure.regionprops_table(FLAT, properties=names)
    assert list(ours.pop("slice")) == list(theirs.pop("slice"))
    assert_matches(list(ours.pop("image")), list(theirs.pop("image")), on_gpu=False)
    assert_matches(ours, theirs, on_gpu=False)


def test_thin_and_symmetric_regions_are_exact():
    labels = np.zeros((9, 14), np.int32)
    labels[0, 0], labels[2, 1:8], labels[1:8, 13], labels[4:7, 2:5] = 1, 2, 3, 4
    labels[range(4, 9), range(7, 12)] = 5
    names = "eccentricity", "axis_minor_length", "orientation", "solidity"
    found = measure.regionprops_table(cp.asarray(labels), None, names, copy_output_to_host=True)
    assert found["eccentricity"].tolist() == [0, 1, 1, 0, 1]
    assert found["axis_minor_length"][[0, 1, 2, 4]].tolist() == [0] * 4
    assert_matches(found, skimage.measure.regionprops_table(labels, None, names), on_gpu=False)


def test_a_vast_label_is_refused_by_name():
    with pytest.raises(ValueError, match="relabel_sequential"):
        measure.regionprops_table(cp.full((2, 2), 2**40, np.int64))
