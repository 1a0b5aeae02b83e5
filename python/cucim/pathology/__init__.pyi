from ._display.heat_map import heat_map, save_scores
from ._display.overlays import heat_map_overlay, prediction_overlay
from ._mapping import map_slide
from ._objects.finding import find_objects
from ._objects.measuring import measure_objects
from ._objects.objects import Objects
from ._objects.outlines import labels_to_polygons
from ._regions.annotations import Annotations, read_annotations
from ._regions.grid import patch_grid
from ._regions.tissue import tissue_mask
from ._registration import load_registration, register
from ._registration.aligning import RegistrationError
from ._registration.registration import Registration
from ._tasks.cells import cells
from ._tasks.embedding import embed
from ._tasks.extraction import extract
from ._tasks.prediction import predict
from ._tasks.quality import quality
from ._training.dataset import PatchDataset
from ._training.stains import StainNormalizer

__all__ = [
    "Annotations",
    "Objects",
    "PatchDataset",
    "Registration",
    "RegistrationError",
    "StainNormalizer",
    "cells",
    "embed",
    "extract",
    "find_objects",
    "heat_map",
    "heat_map_overlay",
    "labels_to_polygons",
    "load_registration",
    "map_slide",
    "measure_objects",
    "patch_grid",
    "predict",
    "prediction_overlay",
    "quality",
    "read_annotations",
    "register",
    "save_scores",
    "tissue_mask",
]
