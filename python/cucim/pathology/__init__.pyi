from ._annotations import Annotations, read_annotations
from ._dataset import PatchDataset
from ._embedding import embed
from ._extraction import extract
from ._grid import patch_grid
from ._heat_map import heat_map, heat_map_overlay, save_scores
from ._mapping import map_slide
from ._objects.finding import find_objects
from ._objects.measuring import measure_objects
from ._objects.outlines import labels_to_polygons
from ._objects.result import Objects
from ._stains import StainNormalizer
from ._tissue import tissue_mask

__all__ = [
    "Annotations",
    "Objects",
    "PatchDataset",
    "StainNormalizer",
    "embed",
    "extract",
    "find_objects",
    "heat_map",
    "heat_map_overlay",
    "labels_to_polygons",
    "map_slide",
    "measure_objects",
    "patch_grid",
    "read_annotations",
    "save_scores",
    "tissue_mask",
]
