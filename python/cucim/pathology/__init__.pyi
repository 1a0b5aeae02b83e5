from ._dataset import PatchDataset
from ._extraction import extract
from ._grid import patch_grid
from ._heat_map import heat_map, heat_map_overlay
from ._stains import StainNormalizer
from ._tissue import tissue_mask

__all__ = [
    "PatchDataset",
    "StainNormalizer",
    "extract",
    "heat_map",
    "heat_map_overlay",
    "patch_grid",
    "tissue_mask",
]
