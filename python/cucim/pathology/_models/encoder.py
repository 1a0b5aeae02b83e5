"""A model, with what it wants as its input."""

from collections.abc import Callable
from typing import Any

from cucim.pathology._batches.tensors import torch

from .model import Model, is_exported, module_of

_USUAL_SIZE = 224


class Encoder:
    def __init__(self, model: Model) -> None:
        self.model, network = model, model.network
        configuration = getattr(network, "pretrained_cfg", None) or {}
        self.mean, self.std = (
            [*map(float, configuration[key])] if key in configuration else None
            for key in ("mean", "std")
        )
        self._fixed_batch, side = None, configuration.get("input_size", [None])[-1]
        self._fixed_size = side if configuration.get("fixed_input_size") else None
        if is_exported(network):
            self._fixed_batch, *_, side = _input_shape(network)
            self._fixed_size = side
        self.size = int(side or _USUAL_SIZE)
        self._placed: dict[torch.device, Callable[..., Any]] = {}

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """The features, as float32 of shape (N, D)."""
        if self._fixed_size not in (None, pixels.shape[-1]):
            pixels = torch.nn.functional.interpolate(
                pixels, self._fixed_size, mode="bilinear", antialias=True
            )
        if not (count := self._fixed_batch):
            return self._features(pixels)
        padded = torch.cat([pixels, pixels.new_zeros(-len(pixels) % count, *pixels.shape[1:])])
        return torch.cat([self._features(it) for it in padded.split(count)])[: len(pixels)]

    def _features(self, pixels: torch.Tensor) -> torch.Tensor:
        result = self._on(pixels.device)(pixels)
        shape = tuple(getattr(result, "shape", ()))
        if shape[:1] != (len(pixels),) or any(side != 1 for side in shape[2:]):
            raise ValueError(
                f"the model must give one vector for each of {len(pixels)} patches, "
                f"and gave a {type(result).__name__}{f' of shape {shape}' if shape else ''}"
            )
        return torch.as_tensor(result).reshape(len(pixels), -1).float()

    def _on(self, device: torch.device) -> Callable[..., Any]:
        if device not in self._placed:
            model = self.model.network
            if is_exported(model):
                from torch.export.passes import move_to_device_pass

                model = move_to_device_pass(model, device).module()
            elif module := module_of(model):
                with torch.inference_mode(False):  # it may be trained afterwards
                    module.to(device)
            self._placed = {device: model}
        return self._placed[device]


def _input_shape(program: Any) -> list[int | None]:
    """None for a side that may vary."""
    name = program.graph_signature.user_inputs[0]
    example = next(node for node in program.graph.nodes if node.name == name).meta["val"]
    return [side if isinstance(side, int) else None for side in example.shape]
