"""From slides to model input and back: tissue, patches, stains, datasets and heat maps."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("PatchDataset")  # so that `import *` works without PyTorch
