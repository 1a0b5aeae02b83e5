import cupy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from cucim._gpu.separable import correlate_separable
from cucim.skimage import filters
from support.cases import assert_matches, case, noise, table

MODES = ["constant", "nearest", "reflect", "mirror", "wrap"]
GREY, RGB = noise((37, 301)), noise((35, 90, 3))
HOLED = np.where(noise((40, 50), seed=1) < 0.002, np.nan, noise((40, 50)))

test_gaussian = table(
    [case(filters.gaussian, GREY, 3, mode=mode, cval=0.4) for mode in MODES],
    [case(filters.gaussian, noise((20, 33), t), 1.3) for t in ("u1", "i2", "?", "f2", "f8")],
    [
        case(filters.gaussian, noise(shape), 2)
        for shape in ((50,), (0, 4), (40, 9, 10), (3, 4, 5, 6))
    ],
    [case(filters.gaussian, GREY, sigma) for sigma in (0, (0, 2), (2, 0), (16, 16), (3, 17), 40)],
    [case(filters.gaussian, RGB, 2, channel_axis=axis) for axis in (0, 1, -1)],
    case(filters.gaussian, RGB, (1, 6), channel_axis=2, truncate=3.3),
    case(filters.gaussian, noise((9, 70, 4)), 1, channel_axis=-1),
    case(filters.gaussian, noise((9, 11, 7)), 1, channel_axis=-1),
    case(filters.gaussian, noise((20, 33), "u1"), 2, preserve_range=True, mode="constant", cval=9),
    case(filters.gaussian, GREY, 2, mode=["wrap", "constant"]),
    case(filters.gaussian, HOLED, 1),
    case(filters.gaussian, GREY, 1, out=np.zeros(GREY.shape, "f4")),
    case(filters.gaussian, GREY, 1, out=np.zeros(GREY.shape, "i4"), raises=ValueError),
    case(filters.gaussian, GREY, -1, raises=ValueError),
    case(filters.gaussian, GREY, (1, 2, 3), raises=RuntimeError),
    case(filters.gaussian, GREY, mode="sideways", raises=RuntimeError),
)

test_difference_of_gaussians = table(
    case(filters.difference_of_gaussians, noise((20, 33), "u1"), 1),
    case(filters.difference_of_gaussians, RGB, (1, 2), 3, channel_axis=-1, truncate=2),
    case(filters.difference_of_gaussians, GREY, 1, (2, 3), mode="constant", cval=1),
    case(filters.difference_of_gaussians, GREY, 2, 1, raises=ValueError),
    case(filters.difference_of_gaussians, GREY, (1, 2, 3), raises=ValueError),
)

test_unsharp_mask = table(
    [case(filters.unsharp_mask, image, 2, 3) for image in (GREY, GREY * 2 - 1, RGB, GREY[:0])],
    case(filters.unsharp_mask, noise((20, 33), "i2")),
    case(filters.unsharp_mask, noise((20, 33, 3), "u1"), channel_axis=2),
    case(filters.unsharp_mask, GREY * 9, radius=(1, 2), amount=2, preserve_range=True),
)


def test_unsharp_mask_counts_the_channel_axis_from_the_end():
    sharpened = filters.unsharp_mask(cp.asarray(RGB), channel_axis=-1)
    assert_matches(sharpened, filters.unsharp_mask(RGB, channel_axis=2))
    assert_matches(sharpened, filters.unsharp_mask(RGB, channel_axis=-1))


@pytest.mark.sanitize
@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(0, 21)), min_size=1, max_size=3),
    st.sampled_from(MODES),
)
def test_any_taps_on_any_shape(axes, mode):
    expected = image = noise(tuple(size for size, _ in axes))
    taps = [noise((count,), "f8") - 0.3 if count else None for _, count in axes]
    for axis, row in enumerate(taps):
        if row is not None:
            expected = ndimage.correlate1d(expected, row, axis, mode=mode, cval=2)
    assert_matches(correlate_separable(cp.asarray(image), taps, mode, 2, "f4"), expected)
