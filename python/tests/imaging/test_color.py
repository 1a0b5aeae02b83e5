import cupy as cp
import numpy as np
import pytest
import skimage.color

from cucim.skimage import color
from support.cases import assert_matches, blobs, case, covers, host, noise, table

RGB, RGB8 = noise((9, 13, 3)), noise((6, 8, 3), "u1")
RGB[0, :6] = [(0, 0, 0), (1, 1, 1), (1, 0, 0), (0, 1, 1), (0.01, 0.02, 0.03), (0.5, 0.5, 0.2)]
PLANAR = np.moveaxis(RGB, -1, 0).astype("f8")
LAB, OTHER_LAB = skimage.color.rgb2lab(RGB), skimage.color.rgb2lab(noise((9, 13, 3), seed=1))
LABELS = (noise((9, 13), "u1") % 14).astype("i4") * 3 - 6
SPACES = ["hed", "hsv", "lab", "luv", "rgbcie", "xyz", "ycbcr", "ydbdr", "yiq", "ypbpr", "yuv"]


def there_and_back(space):
    there, back = getattr(color, f"rgb2{space}"), getattr(color, f"{space}2rgb")
    yield case(there, RGB)
    yield case(there, PLANAR, channel_axis=0)
    yield case(back, there(RGB).astype("f4"))
    yield case(back, there(PLANAR, channel_axis=0), channel_axis=0)
    yield case(there, RGB[..., :2], raises=ValueError)


test_spaces = table(
    *map(there_and_back, SPACES),
    [
        case(function, image, "a", "10", channel_axis=-1)
        for function, image in [
            (color.rgb2lab, RGB),
            (color.lab2rgb, LAB),
            (color.xyz2lab, RGB),
            (color.lab2xyz, LAB * np.float32(1.6)),
            (color.xyz2luv, RGB),
            (color.luv2xyz, skimage.color.rgb2luv(RGB)),
        ]
    ],
    case(color.rgb2lab, RGB, "D1", raises=ValueError),
    case(color.rgb2hsv, RGB8),
    case(color.rgb2hsv, np.float32([[3, 0.5, 0.2], [-0.2, 0.1, 0.3]])),
    case(color.ycbcr2rgb, RGB8),
    case(color.lab2lch, noise((4, 5, 6)) - 0.5, channel_axis=0),
    case(color.lch2lab, LAB, channel_axis=-1),
    case(color.lab2lch, RGB[..., :2], raises=ValueError),
    case(color.convert_colorspace, PLANAR, "HSV", "rgb cie", channel_axis=0),
    case(color.convert_colorspace, RGB, "RGB", "YUV"),
    case(color.convert_colorspace, RGB, "RGB", "CMYK", raises=ValueError),
)

test_stains = table(
    case(color.separate_stains, RGB8, color.hdx_from_rgb, channel_axis=2),
    case(color.separate_stains, RGB, host(color.hed_from_rgb[:, :2])),
    case(color.combine_stains, PLANAR / 9, color.rgb_from_hpx, channel_axis=0),
)

test_gray = pytest.mark.sanitize(
    table(
        [
            case(color.rgb2gray, noise((5, 7, 3), t))
            for t in ("?", "u1", "i2", "u4", "f2", "f4", "f8")
        ],
        [case(color.rgb2gray, noise(shape)) for shape in ((3,), (0, 4, 3), (2, 3, 4, 3))],
        [case(color.rgb2gray, noise((5, 3, width)), channel_axis=1) for width in (1, 7, 8)],
        case(color.rgb2gray, RGB, channel_axis=3, raises=np.exceptions.AxisError),
        case(color.rgba2rgb, noise((5, 7, 4), "u1")),
        case(color.rgba2rgb, noise((4, 5, 7)), (0, 0.5, 1), channel_axis=0),
        case(color.rgba2rgb, noise((5, 4)), (0, 0.5, 2), raises=ValueError),
        case(color.rgba2rgb, RGB, raises=ValueError),
        [case(color.gray2rgb, RGB8, channel_axis=axis) for axis in (0, 2, -1)],
        case(color.gray2rgba, RGB8),
        case(color.gray2rgba, RGB, RGB[0], channel_axis=1),
        case(color.gray2rgba, RGB, RGB8, raises=ValueError),
        case(
            color.gray2rgba,
            RGB8,
            7,
            check_alpha=False,
            oracle=lambda *a, **_: skimage.color.gray2rgba(*a),
        ),
    )
)

test_differences = table(
    [
        one
        for function, weights in [
            (color.deltaE_cie76, {}),
            (color.deltaE_ciede94, {"kH": 2, "kC": 3, "kL": 4, "k1": 0.05, "k2": 0.02}),
            (color.deltaE_ciede2000, {"kL": 2, "kC": 3, "kH": 4}),
            (color.deltaE_cmc, {"kL": 2, "kC": 3}),
        ]
        for one in [
            case(function, LAB, OTHER_LAB),
            case(function, LAB.T.astype("f8"), OTHER_LAB.T.astype("f8"), channel_axis=0, **weights),
        ]
    ],
    case(color.deltaE_cie76, LAB, host(OTHER_LAB[0, 0])),
    case(color.deltaE_cie76, noise((5, 4), "u1"), noise((5, 4), "f8")),
)

test_label2rgb = table(
    case(color.label2rgb, LABELS),
    case(color.label2rgb, LABELS + 6, colors=["red", (0, 0.5, 1)], bg_label=-1),
    case(color.label2rgb, LABELS, RGB[..., 0], alpha=0.6, bg_color="navy", image_alpha=0.7),
    case(color.label2rgb, LABELS, PLANAR, saturation=0.4, channel_axis=0),
    case(color.label2rgb, LABELS, RGB, bg_label=3),
    case(color.label2rgb, LABELS // 3 + 2, RGB, bg_color=None),
    case(color.label2rgb, LABELS, RGB, kind="avg", bg_color=(0, 1, 0.5)),
    case(color.label2rgb, LABELS, noise((9, 13), "u1"), kind="avg"),
    case(color.label2rgb, LABELS, RGB8, raises=ValueError),
    case(color.label2rgb, LABELS, kind="mode", raises=ValueError),
)


@covers(color.xyz_tristimulus_values, "illuminant", "observer", "dtype")
def test_constants_are_on_the_host():
    white = color.xyz_tristimulus_values(illuminant="d65", observer="2", dtype=np.float32)
    np.testing.assert_array_equal(white, np.float32([0.95047, 1, 1.08883]), strict=True)
    assert color.color_dict["red"] == (1, 0, 0)
    assert sum("_from_" in name for name in color.__all__) == 22


def test_the_srgb_curve_has_double_precision_at_every_magnitude():
    levels = np.r_[np.linspace(0, 1, 256), np.geomspace(1, 1e60, 100), np.inf, np.nan]
    greys = np.stack([levels] * 3, axis=-1)
    result = color.rgb2xyz(cp.asarray(greys)).get()
    np.testing.assert_allclose(result, skimage.color.rgb2xyz(greys), rtol=1e-13)


@pytest.mark.parametrize("step", [1, 10**12], ids=["near", "far apart"])
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "float64"])
def test_mean_colours_of_labels_of_any_size(step, dtype):
    labels, image = blobs((60, 70), "uint8") // 40 * np.int64(step), noise((60, 70, 3), dtype)
    image = image % 1000 if dtype == "int64" else image
    labels[0, 0] = -3 * step
    if image.dtype.kind == "f":
        image[0, 0], image[30, 30, 1] = 1e-9, np.nan
    expected = np.zeros_like(image)
    for label in set(labels.flat) - {step}:
        expected[labels == label] = image[labels == label].mean(axis=0, dtype=float)
    found = color.label2rgb(cp.asarray(labels), cp.asarray(image), kind="avg", bg_label=step)
    assert_matches(found, expected)


def test_labels_that_are_floats_count_by_their_whole_part():
    case(color.label2rgb, noise((6, 7)) * 5, noise((6, 7), "float64"), bg_color=None).check()
