import numpy as np
import pytest

from reading.conftest import device, gpu_runtime  # noqa: F401
from support.pathology import stained, write_slide


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Five slides full of tissue, of unlike sizes and stains: their pixels, by path."""
    folder, slides = tmp_path_factory.mktemp("cohort"), {}
    for n in range(5):
        pixels = stained(64 + 16 * n, 160 - 16 * n, strength=np.array([1 + n / 8, 1 - n / 16]))
        slides[str(write_slide(folder / f"{n}.tif", pixels))] = pixels
    return slides
