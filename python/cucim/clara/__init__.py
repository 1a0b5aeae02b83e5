"""Reading whole-slide images, into host or GPU memory."""

import atexit
import os
import sys

import lazy_loader

from cucim import _native
from cucim.clara import _codecs

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_native.set_fallback_codec(_codecs.decode)
_native.set_package_folders([os.fsencode(folder) for folder in sys.path if os.path.isabs(folder)])
# A reading thread that called into Python while the interpreter ended would never return.
atexit.register(_native.stop_threads)
