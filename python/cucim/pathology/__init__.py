"""From slides to model input and back: tissue, patches, stains, datasets and heat maps."""

import lazy_loader

from ._old_pickles import add_gone_modules

add_gone_modules()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# So that `import *` works without PyTorch, and without the extra `objects`.
for _name in "Objects", "PatchDataset", "find_objects", "labels_to_polygons", "measure_objects":
    __all__.remove(_name)
