"""scikit-image is the oracle here, so results have its types unless a test chooses otherwise."""

import pytest

from cucim.skimage import float_precision


@pytest.fixture(autouse=True)
def scikit_images_types():
    with float_precision("double"):
        yield
