"""Resizing, warping and geometric transforms."""

import lazy_loader

from cucim._module_paths import add_cucims_modules

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
add_cucims_modules(__name__)
