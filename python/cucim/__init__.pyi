from . import core, skimage

__all__ = ["core", "skimage"]
