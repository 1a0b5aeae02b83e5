"""Statistics of the values under a footprint, which is cut off at the image's edge."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
