"""What OpenSlide's programs look for here: the exceptions, and which features are available.

Its C functions cannot be called.
"""

from types import SimpleNamespace as _Feature

__all__ = ["OpenSlideError", "OpenSlideUnsupportedFormatError", "OpenSlideVersionError"]


class OpenSlideError(Exception):
    """A slide is damaged, or cannot be read."""


class OpenSlideUnsupportedFormatError(OpenSlideError):
    """A file is missing, or is no slide of a known format."""


class OpenSlideVersionError(OpenSlideError):
    """It is never raised, and is here for programs that catch it."""


cache_create = set_cache = _Feature(available=True)
get_icc_profile_size = read_icc_profile = _Feature(available=True)
get_associated_image_icc_profile_size = read_associated_image_icc_profile = _Feature(available=True)
