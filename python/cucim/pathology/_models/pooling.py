"""From what a network gives to one vector for each patch."""

from typing import Any

from cucim.pathology._batches.tensors import torch

from .transformers_models import is_from_transformers


def features_of(network: Any, pixels: torch.Tensor, pool: str) -> torch.Tensor:
    """As float32, of shape (N, D)."""
    result = _output(network, pixels) if pool == "output" else _pooled(network, pixels, pool)
    shape = tuple(getattr(result, "shape", ()))
    if shape[:1] != (len(pixels),) or any(side != 1 for side in shape[2:]):
        raise ValueError(
            f"the model must give one vector for each of {len(pixels)} patches, and gave a "
            f"{type(result).__name__}{f' of shape {shape}' if shape else ''}"
            + "; --pool chooses among its tokens"
            * (len(shape) == 3)
        )
    return torch.as_tensor(result).reshape(len(pixels), -1).float()


def _output(network: Any, pixels: torch.Tensor) -> Any:
    if not is_from_transformers(network):
        return network(pixels)
    result = getattr(network, "get_image_features", network.base_model)(pixel_values=pixels)
    if torch.is_tensor(result) or getattr(result, "pooler_output", None) is not None:
        return getattr(result, "pooler_output", result)
    hidden = result.last_hidden_state
    return hidden.mean(1) if hidden.ndim == 3 else hidden.mean((2, 3))


def _pooled(network: Any, pixels: torch.Tensor, pool: str) -> torch.Tensor:
    """The mean leaves out the class token and the registers."""
    if is_from_transformers(network):
        tower = getattr(network, "vision_model", network.base_model)
        tokens = tower(pixel_values=pixels).last_hidden_state
        skipped = 1 + getattr(network.config, "num_register_tokens", 0)
    else:
        tokens = getattr(network, "forward_features", network)(pixels)
        skipped = getattr(network, "num_prefix_tokens", 1)
    if getattr(tokens, "ndim", 0) != 3 or ("class" in pool and not skipped):
        raise ValueError(f"--pool {pool} needs a model that gives such tokens")
    parts = [tokens[:, 0].float()] if "class" in pool else []
    parts += [tokens[:, skipped:].mean(1, dtype=torch.float32)] if "mean" in pool else []
    return torch.cat(parts, dim=1)
