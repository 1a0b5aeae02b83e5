"""The reading engine. `reader.SlideReader` is its way in."""

import atexit
import concurrent.futures.thread  # noqa: F401  the codecs need it, and it cannot load once main has ended
import os
import sys

from cucim import _native
from cucim._slides import codecs

_native.set_fallback_codec(codecs.decode)
_native.set_package_folders([os.fsencode(folder) for folder in sys.path if os.path.isabs(folder)])
# A reading thread that called into Python while the interpreter ended would never return.
atexit.register(_native.stop_threads)
