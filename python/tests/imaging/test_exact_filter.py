import cupy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from cucim._gpu.exact_filter import correlate_exactly, exact_gaussian_taps
from support.cases import noise


@pytest.mark.sanitize
@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=3),
    st.sampled_from([0.1, 0.3, 1.0, 2.2]),
    st.sampled_from(["constant", "nearest", "reflect", "mirror", "wrap"]),
)
def test_a_gaussian_has_scipys_very_bits(shape, sigma, mode):
    image, taps = noise(tuple(shape)), [exact_gaussian_taps(sigma)] * len(shape)
    result = correlate_exactly(cp.asarray(image), taps, mode, 0.25, image.dtype)
    expected = ndimage.gaussian_filter(image, sigma, mode=mode, cval=0.25)
    np.testing.assert_array_equal(result.get(), expected, strict=True)
