"""scikit-image's functions, on the GPU for GPU arrays and on the host for NumPy's."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
