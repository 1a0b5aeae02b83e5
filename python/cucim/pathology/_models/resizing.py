"""Resizing and cropping a batch with Pillow's own weights, which is what encoders were fed."""

import functools
from typing import Any

import numpy as np
from PIL import Image

from cucim.pathology._batches.tensors import torch

from .spec import ModelSpec


def resized(pixels: torch.Tensor, spec: ModelSpec, limits: Any = None) -> torch.Tensor:
    """Of shape (N, channels, side, side). `limits` are each channel's black and white."""
    side, (start, end) = pixels.shape[-1], spec.crop or (0, None)
    if spec.resize in (None, side):
        return pixels[..., start:end, start:end]
    steps = side, spec.resize, spec.crop, spec.interpolation
    weights = _weights(*steps, pixels.dtype, pixels.device)
    rings = limits is not None and spec.interpolation in ("bicubic", "lanczos")
    pixels = pixels @ weights.T
    pixels = weights @ (pixels.clamp_(*limits) if rings else pixels)
    return pixels.clamp_(*limits) if rings else pixels


@functools.lru_cache(8)
def _weights(
    side: int,
    resize: int,
    crop: tuple[int, int] | None,
    interpolation: str,
    dtype: torch.dtype,
    device: torch.device,
) -> torch.Tensor:
    """A row for each pixel of the result."""
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    rows = np.array(identity.resize((side, resize), Image.Resampling[interpolation.upper()]))
    return torch.from_numpy(rows[slice(*crop or (None,))]).to(device, dtype)
