"""Going on in an embedding folder of version 1."""

import hashlib
from dataclasses import replace
from typing import Any

from cucim.pathology._batches.tensors import torch
from cucim.pathology._models.model import Model
from cucim.pathology._models.spec import IMAGENET, ModelSpec

_SAMPLES_OF_A_TENSOR = 256


def upgraded(earlier: dict[str, Any], model: Model, spec: ModelSpec) -> dict[str, Any]:
    """It noted a sample of the weights, and resized only for a model that takes one size."""
    if "resize" in earlier:
        return earlier
    own: dict[str, Any] = {
        "resize": None,
        "crop": None,
        "interpolation": "bilinear",
        "pool": spec.pool,
    }
    if spec.takes_one_size:
        own["resize"] = spec.crop[1] - spec.crop[0] if spec.crop else spec.resize
    for name, usual in zip(("mean", "std"), IMAGENET, strict=True):
        if earlier[name] is None and getattr(spec, name) == usual:
            own[name] = usual
    if earlier["weights"] == _sampled(model.network):
        own["weights"] = model.fingerprint
    return earlier | own


def as_begun(spec: ModelSpec, earlier: dict[str, Any]) -> ModelSpec:
    """A folder keeps the resizing that it began with, so that all its features can be compared."""
    crop = earlier["crop"] and tuple(earlier["crop"])
    return replace(
        spec, resize=earlier["resize"], crop=crop, interpolation=earlier["interpolation"]
    )


def _sampled(network: Any) -> str:
    state, digest = getattr(network, "state_dict", {}), hashlib.sha256()
    for tensor in filter(torch.is_tensor, (state() if callable(state) else state).values()):
        sample = tensor.detach().flatten()[:: max(1, tensor.numel() // _SAMPLES_OF_A_TENSOR)]
        digest.update(sample.cpu().double().numpy().tobytes())
    return digest.hexdigest()[:16]
