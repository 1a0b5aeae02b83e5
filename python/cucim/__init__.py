"""Whole-slide reading and image processing on AMD and NVIDIA GPUs, and on the CPU."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
