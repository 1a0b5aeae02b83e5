"""With this folder on the path, ``import openslide`` gives ``cucim.openslide``."""

import sys

import cucim.openslide as ours

sys.modules.update(
    {"openslide": ours, "openslide.deepzoom": ours.deepzoom, "openslide.lowlevel": ours.lowlevel}
)
