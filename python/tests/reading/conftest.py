import os
from pathlib import Path
from types import SimpleNamespace

import cupy
import pytest

from support import doubles
from support.cupy_stand_in import WAVE_SIZE
from synthetic_slides import write_svs

pytest.register_assert_rewrite("support.reading")


@pytest.fixture(scope="session", autouse=True)
def gpu_runtime(tmp_path_factory):
    """The real GPU if there is one; otherwise the doubles of the vendor with this wave size."""
    os.environ["CUCIM_KERNEL_CACHE"] = str(tmp_path_factory.mktemp("kernels"))
    # rocJPEG is not exact, and has tests of its own.
    os.environ["CUCIM_JPEG_DECODER"] = "kernels"
    if getattr(cupy, "is_stand_in", False):
        doubles.install("hip" if WAVE_SIZE == 64 else "cuda")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def svs(tmp_path_factory):
    """An Aperio slide: its `path`, and the `pixels` of each level and side image."""
    path = tmp_path_factory.mktemp("slides") / "slide.svs"
    return SimpleNamespace(path=path, pixels=write_svs(path))


@pytest.fixture(scope="session")
def outside_slides():
    """The folder of slides that scanners and other programs wrote."""
    if not os.environ.get("CUCIM_TEST_SLIDES"):
        pytest.skip("CUCIM_TEST_SLIDES is not set")
    return Path(os.environ["CUCIM_TEST_SLIDES"])
