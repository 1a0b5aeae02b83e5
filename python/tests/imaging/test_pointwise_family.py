import cupy as cp
import numpy as np
import pytest

from cucim._gpu import pointwise
from cucim._gpu.launch import struct
from support.cases import noise

pytestmark = pytest.mark.sanitize


@pytest.mark.parametrize("size", [1, 17, 70_001])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_reductions_at_any_length_and_alignment(size, dtype):
    values = noise((size + 1,), dtype)
    for part in slice(0, size), slice(1, None):
        on_gpu, expected = cp.asarray(values)[part], values[part]
        assert pointwise.extremes(on_gpu).tolist() == [expected.min(), expected.max()]
        assert float(pointwise.total(on_gpu)) == pytest.approx(expected.sum(dtype=float), 1e-12)


def test_extremes_pass_nan_on_and_refuse_nothing():
    assert np.isnan(pointwise.extremes(cp.asarray([1, np.nan, 3])).get()).all()
    with pytest.raises(ValueError, match="empty"):
        pointwise.extremes(cp.zeros(0))


@pytest.mark.parametrize("bins", [1, 200, 3000, 40_000])
def test_counts_skip_values_outside_the_bins(bins):
    values = noise((50_001,), "int16")
    expected = np.bincount(values.astype(int) + 2**15, minlength=2**16)[2**15 - 9_000 :][:bins]
    assert pointwise.count_values(cp.asarray(values), -9_000, bins).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_table_for_bytes_gives_what_mapping_does(dtype):
    values, to_unit = cp.asarray(noise((5001,), dtype))[1:], pointwise.to_real(np.dtype("f4"), True)
    expected = to_unit.map(values, dtype=np.float32)
    assert to_unit.map_by_table(values, expected.dtype).tolist() == expected.tolist()


def test_cast_saturates():
    values = cp.asarray([-1e9, -1.9, 1.9, 1e9, np.nan])
    assert pointwise.cast(values, np.int8).tolist() == [-128, -1, 1, 127, 0]


def test_struct_has_the_layout_of_c():
    inner = struct(np.int16(2), True)
    packed = struct(np.uint8(1), inner, 3, np.float32([4]))
    layout = np.dtype([("a", "u1"), ("b", "i2"), ("c", "?"), ("d", "i8"), ("e", "f4")], align=True)
    assert np.frombuffer(packed.tobytes(), layout).tolist() == [(1, 2, True, 3, 4.0)]
