"""Tests run on a GPU through CuPy where there is one, and on the emulator everywhere else."""

import os

import pytest
from hypothesis import settings

from support import cupy_stand_in, rehearsals

pytest.register_assert_rewrite("support.cases")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def _has_real_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


HAS_REAL_GPU = _has_real_gpu()
if not HAS_REAL_GPU:
    if os.environ.get("CUCIM_TEST_GPU") == "real":
        raise pytest.UsageError("CUCIM_TEST_GPU=real, but CuPy is missing or finds no GPU")
    cupy_stand_in.install()
    rehearsals.enforce_rules()


@pytest.fixture(autouse=True)
def impatience(monkeypatch):
    """An outage that lasts is not waited out."""
    monkeypatch.setattr("cucim._slides.stores.fetcher._PATIENCE", 0)


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitize: also runs with the sanitizers")
    config.addinivalue_line("markers", "real_gpu: needs a GPU, and is skipped on the emulator")


def pytest_report_header():
    return "GPU: real" if HAS_REAL_GPU else f"GPU: emulated, wave size {cupy_stand_in.WAVE_SIZE}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_gpu") and not HAS_REAL_GPU:
        pytest.skip("needs a real GPU")
