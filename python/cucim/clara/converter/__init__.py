"""Converting slides."""

from cucim.clara.converter import tiff

__all__ = ["tiff"]
