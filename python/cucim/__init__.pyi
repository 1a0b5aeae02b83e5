from . import clara, core, openslide, pathology, skimage, time
from ._about import __git_commit__, __version__, is_available
from .clara import CuImage, cli

__all__ = [
    "CuImage",
    "__git_commit__",
    "__version__",
    "clara",
    "cli",
    "core",
    "is_available",
    "openslide",
    "pathology",
    "skimage",
    "time",
]
