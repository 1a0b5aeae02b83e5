import numpy as np
import pytest
import skimage.filters
from hypothesis import given
from hypothesis import strategies as st

from cucim.skimage import filters
from support.cases import blobs, case, host, noise, table

MODES = ["constant", "nearest", "reflect", "mirror", "wrap"]
GREY, VOLUME = noise((21, 34)), noise((5, 11, 7))
MASK = blobs(GREY.shape) > 0.3
GRADIENTS = ["sobel", "scharr", "prewitt", "farid"]
PLANAR = [name + side for name in GRADIENTS for side in ("_h", "_v")]
PLANAR += ["roberts", "roberts_pos_diag", "roberts_neg_diag"]

test_edges = table(
    [
        one
        for function in (getattr(filters, name) for name in GRADIENTS)
        for one in [
            case(function, GREY, MASK),
            case(function, VOLUME, mode="constant", cval=0.7),
            case(function, GREY, axis=1, mode="wrap"),
        ]
    ],
    [case(getattr(filters, name), GREY, mask=host(MASK)) for name in PLANAR],
    [case(getattr(filters, name), VOLUME, raises=ValueError) for name in PLANAR[-4:]],
    [case(filters.sobel, noise((9, 12), dtype)) for dtype in ("u1", "i2", "f2")],
    [case(filters.sobel, noise(shape)) for shape in ((9,), (0, 5))],
    case(filters.sobel, noise((3, 4, 5, 6), "u1"), axis=(0, 2)),
    case(filters.sobel, np.where(GREY < 0.02, np.nan, GREY)),
    case(filters.farid, VOLUME, axis=0),
    [case(filters.sobel, noise((5, 6, 8)), mode=mode, cval=0.7) for mode in ("constant", "wrap")],
    case(filters.laplace, GREY, 5, MASK),
    case(filters.laplace, VOLUME),
)


@pytest.mark.sanitize
@given(st.tuples(st.integers(1, 20), st.integers(1, 9)), st.sampled_from(MODES))
def test_stencils_on_any_shape(shape, mode):
    case(filters.farid, noise(shape), mode=mode, cval=1).check()
    case(filters.correlate_sparse, noise(shape), noise((7, 11)).round(), mode).check()


test_other_weights = table(
    case(filters.gabor, GREY, 0.3),
    case(filters.gabor, noise((9, 12), "u1"), 0.4, 1, 2),
    case(filters.gabor, GREY, 0.2, 0.5, 1, 2, 3, 2, 0.4, "constant", 0.5),
    case(filters.gabor, VOLUME, 0.3, raises=ValueError),
    case(filters.gabor_kernel, 0.2, 0.5, 1, 2, 3, 2, 0.4, np.complex64),
    case(
        filters.gabor_kernel,
        0.2,
        float_dtype="f4",
        oracle=lambda f, **_: skimage.filters.gabor_kernel(f, dtype="c8"),
    ),
    case(filters.correlate_sparse, VOLUME, host(noise((3, 1, 5)).round()), "edge"),
    case(filters.correlate_sparse, noise((9, 12), "u1"), noise((4, 3)), "valid"),
    case(filters.correlate_sparse, GREY, np.ones((2, 3)), raises=ValueError),
    case(filters.window, ("kaiser", 8), (6, 9), {"order": 1}),
)

RIDGED, TUBES = blobs((30, 41), sigma=1.5), blobs((9, 12, 10), "f8", sigma=1)

test_ridges = table(
    [
        one
        for function in (filters.frangi, filters.sato, filters.meijering)
        for one in [
            case(function, RIDGED, [1, 2.5]),
            case(function, TUBES, [1.2], black_ridges=False, mode="constant", cval=0.3),
        ]
    ],
    case(filters.frangi, blobs((30, 41), "u1")),
    case(filters.frangi, TUBES.astype("f4"), [1], (1, 2), 0.5, 0.3, 0.7, 0.1),
    [case(f, RIDGED * 0 + 0.9, [1, 2]) for f in (filters.frangi, filters.meijering)],
    case(filters.frangi, RIDGED[0], raises=ValueError),
    case(filters.hessian, blobs((30, 41), "u1"), [1], (1, 2), 0.5, 0.3, 40, 9, False, "wrap", 0),
    case(filters.meijering, noise((4, 5, 6, 5), "f8"), [1], alpha=-0.2),
    case(filters.meijering, RIDGED[0], [2]),
)
