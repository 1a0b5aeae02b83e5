import cupy as cp
import numpy as np
import pytest
import skimage.morphology as reference
from hypothesis import given
from hypothesis import strategies as st

from cucim._gpu.dispatch import scikit_image_twin
from cucim.skimage import morphology as m
from support.cases import assert_matches, blobs, case, host, noise, table

GREY = m.erosion, m.dilation, m.opening, m.closing, m.white_tophat, m.black_tophat
BINARY = m.binary_erosion, m.binary_dilation, m.binary_opening, m.binary_closing
ISOTROPIC = m.isotropic_erosion, m.isotropic_dilation, m.isotropic_opening, m.isotropic_closing
MODES = "reflect", "constant", "nearest", "mirror", "wrap", "max", "min", "ignore"

BYTES, MASK = noise((21, 70), "uint8"), blobs((21, 70), bool, sigma=1.5)
DISK, LOPSIDED = reference.disk(3), noise((4, 6), bool)
SEQUENCE = reference.disk(5, decomposition="sequence")

test_grey = table(
    (case(f, image) for f in GREY for image in (BYTES, MASK)),
    (
        case(f, image, LOPSIDED, out=np.zeros_like(image), mode="constant", cval=1)
        for f in GREY
        for image in (BYTES, MASK)
    ),
    (case(m.opening, image, host(DISK), mode=mode) for mode in MODES for image in (BYTES, MASK)),
    (
        case(m.closing, noise((9, 14), dtype) - np.dtype(dtype).type(1), DISK, mode="ignore")
        for dtype in ("int8", "uint16", "int32", "float32", "float64")
    ),
    case(m.erosion, noise((9, 14), "int64") >> 16, DISK),
    case(m.dilation, BYTES, SEQUENCE),
    case(m.opening, MASK, SEQUENCE),
    case(m.erosion, noise((40, 70), "uint8"), reference.disk(15)),
    case(m.erosion, noise((40, 70), "float64"), np.ones((18, 31)), mode="constant", cval=0.01),
    case(m.erosion, noise((9, 300), "uint8"), np.pad(np.ones((1, 201)), ((0, 2), (0, 0)))),
    case(m.dilation, noise((30, 150)) > 0.998, np.ones((3, 81))),
    (case(m.dilation, image[0], np.ones(4)) for image in (BYTES, MASK)),
    (case(m.closing, noise((5, 6, 20), t), reference.ball(2)) for t in ("uint8", bool)),
    (case(m.erosion, noise((3, 4, 5, 6), t)) for t in ("uint8", bool)),
    case(m.dilation, noise((20, 9, 3), "uint8"), LOPSIDED[..., None]),
    (case(m.erosion, np.zeros((0, 4), t)) for t in ("uint8", bool)),
    case(m.erosion, BYTES, out=np.zeros(BYTES.shape)),
    case(m.erosion, BYTES, mode="edge", raises=ValueError),
    case(m.erosion, BYTES, np.zeros((3, 3)), raises=ValueError),
    case(m.erosion, BYTES, [[1, 1], [1, 1]], raises=ValueError),
    case(m.erosion, BYTES, np.ones(3), raises=RuntimeError),
)

test_binary = table(
    (
        case(f, MASK, LOPSIDED, out=np.zeros_like(MASK), mode=mode)
        for f in BINARY
        for mode in ("ignore", "min", "max")
    ),
    case(m.binary_opening, MASK * 0.5),
    case(m.binary_closing, MASK, SEQUENCE),
    case(m.binary_erosion, blobs((6, 7, 35), bool)),
    case(m.binary_erosion, MASK, np.zeros((3, 3))),
    case(m.binary_erosion, MASK, mode="wrap", raises=ValueError),
    (case(f, MASK, 2) for f in ISOTROPIC),
    (case(f, MASK, 1.5, out=np.zeros_like(MASK), spacing=(0.5, 1.5)) for f in ISOTROPIC),
    case(m.isotropic_dilation, np.zeros((4, 5), bool), 2),
)

LABELS = noise((9, 14), "uint8") // 16
SPECKS = noise((21, 70)) < 0.45

test_small_objects = table(
    (
        one
        for f in (m.remove_small_objects, m.remove_small_holes)
        for one in (
            case(f, MASK),
            case(f, SPECKS, connectivity=2, max_size=5, out=np.zeros_like(SPECKS)),
            case(f, SPECKS, 4, oracle=lambda ar, _, f=f: scikit_image_twin(f)(ar, max_size=3)),
            case(f, SPECKS, max_size=0),
            case(f, noise((5, 6, 35)) < 0.3, max_size=2),
            case(f, LABELS, max_size=7),
            case(f, SPECKS, 4, max_size=5, raises=ValueError),
            case(f, SPECKS * 1.0, raises=TypeError),
        )
    ),
    case(m.remove_small_objects, LABELS.astype(np.int8) - 1, raises=ValueError),
    case(m.remove_small_holes, MASK, out=np.zeros_like(BYTES), raises=TypeError),
)

RELIEF = blobs((40, 45))
TERRACES = blobs((21, 40), "uint8", sigma=1) // 32


def _without(function, *names):
    return lambda *args, **kwargs: function(
        *args, **{key: value for key, value in kwargs.items() if key not in names}
    )


def _with_extras(function, *args, **extras):
    """A case with arguments that scikit-image lacks, and that must change nothing."""
    oracle = _without(getattr(reference, function.__name__), *extras)
    return case(function, *args, oracle=oracle, **extras)


test_reconstruction = table(
    case(m.reconstruction, RELIEF * (noise(RELIEF.shape) > 0.997), RELIEF),
    case(m.reconstruction, TERRACES + 2, TERRACES, "erosion", reference.diamond(1)),
    case(m.reconstruction, RELIEF - 0.3, RELIEF, footprint=noise((3, 5), bool)),
    case(m.reconstruction, RELIEF[0] - 0.3, RELIEF[0], "dilation", np.ones(4), np.array([1])),
    case(m.reconstruction, blobs((4, 5, 6)) - 0.3, blobs((4, 5, 6))),
    _with_extras(m.reconstruction, RELIEF - 0.1, RELIEF, reconstruct_on_cpu=True),
    case(m.reconstruction, RELIEF + 1, RELIEF, raises=ValueError),
    case(m.reconstruction, RELIEF, RELIEF, "opening", raises=ValueError),
    case(m.reconstruction, RELIEF, RELIEF, footprint=LOPSIDED, raises=ValueError),
    (
        one
        for f in (m.h_maxima, m.h_minima)
        for one in (
            case(f, RELIEF, 0.1),
            case(f, TERRACES, 2, reference.diamond(1)),
            case(f, TERRACES, 1.5),
            case(f, TERRACES, 100),
            _with_extras(f, TERRACES, 1, reconstruct_on_cpu=False),
            case(f, TERRACES, 0, raises=ValueError),
        )
    ),
    (
        one
        for f in (m.local_maxima, m.local_minima)
        for one in (
            case(f, TERRACES),
            case(f, TERRACES, connectivity=1, indices=True, allow_borders=False),
            case(f, TERRACES, np.eye(3)),
            case(f, RELIEF),
            case(f, TERRACES.reshape(3, 7, 40), connectivity=2),
            case(f, np.ones((4, 5), np.uint8)),
            case(f, np.ones((0, 5), np.uint8)),
            case(f, TERRACES, DISK, raises=ValueError),
        )
    ),
)

SHAPES = blobs((30, 40), bool, seed=1)
CLOUD = noise((7, 8, 9)) > 0.97

test_skeletons_and_hulls = table(
    (case(m.thin, image) for image in (SHAPES, SPECKS, SHAPES[:1])),
    case(m.thin, SHAPES * 3, 1),
    case(m.thin, CLOUD, raises=ValueError),
    (case(m.medial_axis, image, rng=1) for image in (SHAPES, ~SPECKS)),
    case(m.medial_axis, SHAPES, blobs(SHAPES.shape) > 0.3, True, rng=2),
    (
        case(m.convex_hull_image, image, offset, 1e-10, borders)
        for image in (noise((20, 45)) > 0.99, np.eye(5), np.zeros((3, 3)), CLOUD)
        for offset in (True, False)
        for borders in (True, False)
    ),
    _with_extras(
        m.convex_hull_image,
        SHAPES,
        omit_empty_coords_check=True,
        float64_computation=False,
        cpu_fallback_threshold=10**6,
    ),
    (
        case(m.convex_hull_object, image, connectivity=connectivity)
        for image in (blobs((30, 40)) > 0.6, noise((21, 40)) < 0.3, np.zeros((3, 3), bool))
        for connectivity in (1, 2)
    ),
    _with_extras(m.convex_hull_object, SHAPES, float64_computation=True, cpu_fallback_threshold=0),
    case(m.convex_hull_object, CLOUD, raises=ValueError),
)

test_footprints = table(
    (
        case(f, 3, bool, strict_radius=False, decomposition=decomposition)
        for f in (m.disk, m.ball)
        for decomposition in (None, "sequence")
    ),
    (case(f, 2, bool, decomposition="sequence") for f in (m.diamond, m.octahedron)),
    case(m.ellipse, 4, 2, float, decomposition="crosses"),
    case(m.octagon, 3, 2, bool, decomposition=None),
    case(m.star, 3, bool),
    case(m.footprint_rectangle, (3, 4), dtype=bool, decomposition="separable"),
    case(m.footprint_from_sequence, SEQUENCE),
)


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    sides=st.tuples(st.integers(1, 9), st.integers(1, 40)),
    dtype=st.sampled_from(["bool", "uint8", "float32"]),
    mode=st.sampled_from(MODES[:5]),
    seed=st.integers(0, 99),
)
def test_dilation_is_the_greatest_shifted_image(shape, sides, dtype, mode, seed):
    """The oracle pads with NumPy, since SciPy fails on footprints far larger than the image."""
    image = noise(shape, seed=seed) > 0.97 if dtype == "bool" else noise(shape, dtype, seed)
    footprint = noise(sides, seed=seed) < 0.8
    footprint[0, 0] = True
    pad_mode = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect"}.get(mode, mode)
    padded = np.pad(image, [((side - 1) // 2, side // 2) for side in sides], pad_mode)
    expected = np.lib.stride_tricks.sliding_window_view(padded, sides)[..., footprint].max(axis=-1)
    assert_matches(m.dilation(cp.asarray(image), footprint, mode=mode), expected)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_tiles_inside_and_at_every_edge(dtype):
    image = blobs((150, 203), dtype)
    case(m.opening, image, reference.disk(5)).check()


def test_nan_counts_as_the_greatest_value():
    image = cp.asarray(np.array([[1, -np.nan, 3, 4]], np.float32))
    line = np.ones((1, 3))
    assert_matches(m.dilation(image, line), np.array([[np.nan] * 3 + [4]], np.float32))
    assert_matches(m.erosion(image, line), np.array([[1, 1, 3, 3]], np.float32))


@pytest.mark.parametrize("function", [m.white_tophat, m.erosion])
def test_out_may_be_the_image(function):
    image = cp.asarray(BYTES)
    assert function(image, DISK, out=image) is image
    assert_matches(image, getattr(reference, function.__name__)(BYTES, DISK))


def test_reconstruction_follows_a_winding_path_across_tiles():
    maze = np.zeros((39, 70), np.float32)
    maze[::2], maze[1::4, -1], maze[3::4, 0] = 1, 1, 1
    seed = np.zeros_like(maze)
    seed[-1, 0] = 1
    assert_matches(m.reconstruction(cp.asarray(seed), cp.asarray(maze)), maze)


@pytest.mark.real_gpu
def test_more_pixels_than_32_bits_count():
    for dtype in bool, np.uint8:
        image = cp.zeros((46500, 46500), dtype)
        image[-2, -2] = 1
        grown = m.dilation(image)
        assert grown[-3:, -3:].astype(int).tolist() == [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
        assert int(grown.sum()) == 5
