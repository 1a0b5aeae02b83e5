"""The emulator must catch what it is there to catch."""

import struct

import numpy as np
import pytest

from support.emulator import ROOT, Kernel

SOURCE = (
    (ROOT / "cpp/kernels/prelude.cuh").read_text()
    + """
template <int Threads> __global__ void prefix(int* values) {
  values[threadIdx.x] = block_prefix_sum<Threads>(values[threadIdx.x]).before;
}
__global__ void no_barrier(int* values) {
  int* shared = dynamic_shared<int>();
  shared[threadIdx.x] = 1;
  values[threadIdx.x] = shared[0];
}
__global__ void split_wave(int* values) {
  if (threadIdx.x % 2) values[0] = wave_read(1, 0);
  __syncthreads();
}
"""
)


def run(name, wave_size=32):
    values = np.arange(128, dtype=np.int32)
    address = struct.pack("P", values.ctypes.data)
    Kernel(SOURCE, name, wave_size).launch((1,), (128,), [address], shared_bytes=512)
    return values


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("reverse", ["0", "1"])
def test_prefix_sum(wave_size, reverse, monkeypatch):
    monkeypatch.setenv("CUCIM_EMULATOR_REVERSE", reverse)
    expected = np.cumsum(np.arange(128)) - np.arange(128)
    np.testing.assert_array_equal(run("prefix<128>", wave_size), expected)


def test_a_missing_barrier_shows_in_one_lane_order(monkeypatch):
    monkeypatch.setenv("CUCIM_EMULATOR_REVERSE", "0")
    assert (run("no_barrier") == 1).all()
    monkeypatch.setenv("CUCIM_EMULATOR_REVERSE", "1")
    assert not (run("no_barrier") == 1).all()


def test_a_shuffle_by_part_of_a_wave_is_refused():
    with pytest.raises(RuntimeError, match="part of a wave"):
        run("split_wave")
