"""cuCIM's public modules, such as `cucim.skimage.util.dtype`, whose code lies elsewhere here.

Each is a view of its package: it has all the package's public names, and the constants of
scikit-image's module of the same path.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MODULES = {
    "core.operations.color": "jitter kernel kernel.cuda_kernel_source stain_normalizer",
    "core.operations.intensity": "kernel kernel.cuda_kernel_source normalize scaling zoom",
    "core.operations.spatial": "rotate_and_flip",
    "skimage.color": "colorconv colorlabel delta_e rgb_colors",
    "skimage.exposure": "exposure histogram_matching",
    "skimage.feature": "blob corner match peak template util",
    "skimage.filters": "edges lpi_filter ridges thresholding",
    "skimage.measure": "block entropy profile",
    "skimage.metrics": "simple_metrics",
    "skimage.morphology": (
        "binary convex_hull extrema footprints gray grayreconstruct isotropic misc"
    ),
    "skimage.restoration": "deconvolution j_invariant",
    "skimage.segmentation": "boundaries morphsnakes random_walker_segmentation",
    "skimage.transform": "integral pyramids",
    "skimage.util": "arraycrop compare dtype noise shape",
}


class _View(ModuleType):
    def __init__(self, package: ModuleType, name: str) -> None:
        super().__init__(f"{package.__name__}.{name}", f"The public names of {package.__name__}.")
        self.__spec__ = ModuleSpec(self.__name__, None)
        self.__all__ = package.__all__
        self._package = package

    def __dir__(self) -> list[str]:
        return list(self.__all__)

    def __getattr__(self, name: str) -> Any:
        if name in self.__all__:
            return getattr(self._package, name)
        if self.__name__.startswith("cucim.skimage.") and not name.startswith("_"):
            original = importlib.import_module(self.__name__.removeprefix("cucim."))
            constant = getattr(original, name, original)
            if not callable(constant) and not isinstance(constant, ModuleType):
                return constant
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


def add_cucims_modules(package_name: str) -> None:
    """Make a package's modules importable. It calls this once it has its `__all__`."""
    package = sys.modules[package_name]
    for name in _MODULES[package_name.removeprefix("cucim.")].split():
        view = _View(package, name)
        sys.modules[view.__name__] = view
        parent, _, attribute = view.__name__.rpartition(".")
        if name not in package.__all__:  # `zoom` stays the function
            setattr(sys.modules[parent], attribute, view)
