"""The exceptions, where OpenSlide's programs look for them. Its C functions are not here."""

__all__ = ["OpenSlideError", "OpenSlideUnsupportedFormatError", "OpenSlideVersionError"]


class OpenSlideError(Exception):
    """A slide is damaged, or cannot be read."""


class OpenSlideUnsupportedFormatError(OpenSlideError):
    """A file is missing, or is no slide of a known format."""


class OpenSlideVersionError(OpenSlideError):
    """It is never raised, and is here for programs that catch it."""
