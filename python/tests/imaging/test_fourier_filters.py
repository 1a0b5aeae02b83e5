import cupy as cp
import numpy as np
import pytest
import skimage.filters

from cucim.skimage import filters
from support.cases import assert_matches, case, covers, noise, table

GREY = noise((14, 21), "f8")


def bump(rows, columns, width=2):
    return 0.5 ** ((rows**2 + 2 * columns**2 + rows) / width)


test_butterworth = table(
    [case(filters.butterworth, noise((14, 21), dtype), 0.1) for dtype in ("u1", "f2", "f4")],
    case(filters.butterworth, GREY + 1j * GREY[::-1], 0.2, False, 3, squared_butterworth=False),
    case(filters.butterworth, noise((8, 3, 10)), 0.3, channel_axis=1, npad=4),
    case(filters.butterworth, GREY, 0.6, raises=ValueError),
    case(filters.butterworth, GREY, npad=-1, raises=ValueError),
)

test_impulse_responses = table(
    [
        one
        for function in (filters.filter_forward, filters.filter_inverse, filters.wiener)
        for one in [
            case(function, GREY, bump, {"width": 1}),
            case(function, GREY.T.astype("f4"), bump),
        ]
    ],
    case(filters.filter_inverse, GREY, bump, max_gain=0.5),
    case(filters.wiener, GREY, bump, K=noise((27, 41), "f8")),
    case(filters.wiener, GREY, raises=ValueError),
    case(filters.filter_forward, GREY[0], bump, raises=ValueError),
)


@covers(filters.LPIFilter2D, "impulse_response", "filter_params")
@covers(filters.filter_forward, "predefined_filter")
@covers(filters.filter_inverse, "predefined_filter")
@covers(filters.wiener, "predefined_filter")
@pytest.mark.parametrize("name", ["filter_forward", "filter_inverse", "wiener"])
def test_one_filter_serves_both_sides_and_several_shapes(name):
    blur = filters.LPIFilter2D(bump, width=1)
    for image in GREY, GREY[:9]:
        expected = getattr(skimage.filters, name)(image, bump, {"width": 1})
        for move in cp.asarray, np.asarray:
            result = getattr(filters, name)(move(image), predefined_filter=blur)
            assert_matches(result, expected, on_gpu=move is cp.asarray)
