"""Kernel files, their includes and constants, and compiling side by side."""

import re
from pathlib import Path

import cupy as cp
import numpy as np
import pytest

from cucim._gpu import kernel_files, launch, pointwise
from cucim._gpu.arrays import foreign_stream
from cucim._gpu.launch import Source
from cucim._gpu.rehearsal import compiled_together, download

on_the_stand_in = pytest.mark.skipif(
    not hasattr(cp, "is_stand_in"), reason="only the stand-in for CuPy sees every download"
)


@pytest.fixture
def module(tmp_path):
    """A module that has kernel files beside it."""
    files = {
        "sizes.cuh": "constexpr int kWidth = 7, kArea = kWidth * 3, kRows = 2 * 3, kDepth = 5;\n"
        "enum class Shade : int { dark, grey, light = 9, white };\n",
        "area.cuh": '#include "sizes.cuh"\n',
        "fill.cu": '#include "area.cuh"\n#include "lattice.cuh"\n#include "sizes.cuh"\n'
        "__global__ void fill(int* out) { for (const i64 i : Share{3}) out[i] = kArea; }\n",
        "mark.cu": "__global__ void mark(i64* out, i64 every) {\n"
        "  const i64 i = global_thread();\n"
        "  if (i % every == 0) out[i / every] += i;\n"
        "}\n",
        "broken.cu": '#include "area.cuh"\n\n__global__ void broken() { undeclared(); }\n',
        "orphan.cu": '#include "gone.cuh"\n',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return str(tmp_path / "module.py")


def test_each_include_comes_once_from_beside_the_file_or_from_the_common_headers(module):
    out = cp.zeros(3, np.int32)
    Source(module, "fill.cu").kernel("fill")(1, 64, out)
    assert out.tolist() == [21, 21, 21]


@pytest.mark.parametrize("widest", [512, pytest.param(None, marks=pytest.mark.real_gpu)])
def test_a_launch_that_is_too_wide_for_hip_runs_each_thread_once(module, monkeypatch, widest):
    every = 256 if widest else 2**31
    if widest:
        monkeypatch.setattr(launch, "_WIDEST_LAUNCH", widest)
    out = cp.zeros(5, np.int64)
    Source(module, "mark.cu").kernel("mark").over(4 * every + 1, out, every)
    assert out.tolist() == [every * it for it in range(5)]


def test_no_image_kernel_misses_the_parts_of_a_wide_launch():
    package = Path(kernel_files.__file__).parents[1]
    kernels = [
        it for name in ("_gpu", "core", "skimage") for it in package.glob(name + "/**/*.cu*")
    ]
    assert [it.name for it in kernels if re.search(r"blockIdx\.x", it.read_text())] == [
        "common.cuh"
    ]


@on_the_stand_in
def test_a_foreign_stream_with_cupy_13(monkeypatch):
    """Like the stand-in, it has no `Stream.from_external`."""
    monkeypatch.setattr(cp.cuda, "ExternalStream", lambda ptr: ("stream", ptr), raising=False)
    assert foreign_stream(77) == ("stream", 77)


def test_errors_name_the_file_and_line(module):
    with pytest.raises(Exception, match=r"broken\.cu[:(]3"):
        Source(module, "broken.cu").kernel("broken")(1, 1)
    with pytest.raises(FileNotFoundError, match=r"gone\.cuh is neither beside .*orphan\.cu"):
        Source(module, "orphan.cu").kernel("any")


def test_constants_are_read_only_where_they_need_no_arithmetic(module):
    source = Source(module, "fill.cu")
    assert [source.constant(name) for name in ("kWidth", "kDepth", "Shade::grey")] == [7, 5, 1]
    for name in "kArea", "kRows", "Shade::light", "Shade::white", "kAbsent":
        with pytest.raises(LookupError, match=name):
            source.constant(name)


def test_a_function_whose_kernels_compile_together_still_gives_its_result():
    fresh, seen = pointwise.Operations(kernel_files.__file__, "pointwise.cuh")("Identity"), []

    @compiled_together
    def body(values):
        widened = pointwise.cast(fresh.map(values, dtype=np.float32), np.float64)
        seen.append(widened)
        return widened

    assert body(cp.arange(5.0)).tolist() == body(cp.arange(5.0)).tolist() == [0, 1, 2, 3, 4]
    assert len(seen) == 3  # only the first call is rehearsed


def test_a_rehearsal_downloads_what_it_was_told_to_expect():
    fresh, seen = pointwise.Operations(kernel_files.__file__, "pointwise.cuh")("Identity"), []

    @compiled_together
    def body(values):
        seen.append(download(fresh.map(values, dtype=np.float32), rehearsed=7).tolist())

    body(cp.arange(2.0))
    assert seen == [[7, 7], [0, 1]]


@on_the_stand_in
@pytest.mark.parametrize(
    ("body", "rule"),
    [
        (lambda values: values.get(), "reads from the GPU"),
        (lambda values: bool(values[0]), "reads from the GPU"),
        (lambda values: values.fill(1), "changes an argument"),
    ],
)
def test_a_function_that_could_not_be_rehearsed_fails_the_tests(body, rule):
    with pytest.raises(AssertionError, match=rule):
        compiled_together(body)(cp.zeros(3))
