"""The parameters of an embedding folder of version 1, in today's form."""

import hashlib
from typing import Any

from cucim.pathology._batches.tensors import torch
from cucim.pathology._models.model import Model

_SAMPLES_OF_A_TENSOR = 256


def with_fingerprint(earlier: dict[str, Any], model: Model) -> dict[str, Any]:
    """It noted a sample of a module's weights, and of a function nothing."""
    if not earlier["weights"]:
        return earlier | {"weights": "that were not recorded"}
    is_same = len(earlier["weights"]) == 16 and earlier["weights"] == _sampled(model.network)
    return earlier | {"weights": model.fingerprint} if is_same else earlier


def _sampled(network: Any) -> str:
    state, digest = getattr(network, "state_dict", {}), hashlib.sha256()
    for tensor in filter(torch.is_tensor, (state() if callable(state) else state).values()):
        sample = tensor.detach().flatten()[:: max(1, tensor.numel() // _SAMPLES_OF_A_TENSOR)]
        digest.update(sample.cpu().double().numpy().tobytes())
    return digest.hexdigest()[:16]
