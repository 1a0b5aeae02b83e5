"""Running programs that import OpenSlide, with no edit."""

import importlib
import os
import sys

from cucim._slides.real_openslide import STAND_IN_FOLDER, real_openslide


def stand_in() -> None:
    """From now on, ``import openslide`` gives this module, as it does under ``cucim run``.

    That holds in the processes that this one starts, too. Call it before you import the libraries
    that use OpenSlide, since those that have imported it keep what they have.
    """
    if "openslide" in sys.modules:
        real_openslide()  # while it can still be found
    folder = str(STAND_IN_FOLDER)
    others = [it for it in os.environ.get("PYTHONPATH", "").split(os.pathsep) if it]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([folder, *others]))
    sys.path[:] = [folder, *(it for it in sys.path if it != folder)]
    sys.modules.pop("openslide", None)
    importlib.import_module("openslide")
