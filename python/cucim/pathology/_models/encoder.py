"""A model, with what it wants as its input."""

import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any

from cucim.pathology._batches.tensors import torch

from .loading import load_model

_USUAL_SIZE = 224
_SAMPLES_OF_A_TENSOR = 256


class Encoder:
    """One that has a name travels to a cluster's workers as that name, and is loaded once there."""

    def __init__(self, model: Any) -> None:
        self._source = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        self._model = model = load_model(self._source) if self._source else model
        self._is_exported = isinstance(model, torch.export.ExportedProgram)
        if not (self._is_exported or callable(model)):
            raise ValueError(f"a model must be callable, and this is a {type(model).__name__}")
        self.name = self._source or getattr(model, "__qualname__", type(model).__qualname__)
        self.fingerprint = _fingerprint(model)

        configuration = getattr(model, "pretrained_cfg", None) or {}
        self.mean, self.std = (
            [*map(float, configuration[key])] if key in configuration else None
            for key in ("mean", "std")
        )
        self._fixed_batch, side = None, configuration.get("input_size", [None])[-1]
        self._fixed_size = side if configuration.get("fixed_input_size") else None
        if self._is_exported:
            self._fixed_batch, *_, side = _input_shape(model)
            self._fixed_size = side
        self.size = int(side or _USUAL_SIZE)
        self._placed: dict[torch.device, Callable[..., Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        if self._source:  # not loaded when it is unpickled, which the scheduler does too
            return functools.partial, (_run_named, self._source, self.fingerprint)
        return Encoder, (self._model,)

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
            model = self._model
            if self._is_exported:
                from torch.export.passes import move_to_device_pass

                model = move_to_device_pass(model, device).module()
            elif isinstance(model, torch.nn.Module):
                with torch.inference_mode(False):  # it may be trained afterwards
                    model = model.to(device).eval()
            self._placed = {device: model}
        return self._placed[device]


def _run_named(source: str, fingerprint: str | None, pixels: torch.Tensor) -> torch.Tensor:
    return _named(source, fingerprint)(pixels)


@functools.lru_cache(1)
def _named(source: str, fingerprint: str | None) -> Encoder:
    encoder = Encoder(source)
    if encoder.fingerprint != fingerprint:
        raise ValueError(f"{source} gave a worker other weights than it gave the command")
    return encoder


def _input_shape(program: Any) -> list[int | None]:
    """None for a side that may vary."""
    name = program.graph_signature.user_inputs[0]
    example = next(node for node in program.graph.nodes if node.name == name).meta["val"]
    return [side if isinstance(side, int) else None for side in example.shape]


def _fingerprint(model: Any) -> str | None:
    """Of a sample of the weights, so that a run does not go on with another checkpoint."""
    state = getattr(model, "state_dict", {})
    tensors = [it for it in (state() if callable(state) else state).values() if torch.is_tensor(it)]
    digest = hashlib.sha256()
    for tensor in tensors:
        sample = tensor.detach().flatten()[:: max(1, tensor.numel() // _SAMPLES_OF_A_TENSOR)]
        digest.update(sample.cpu().double().numpy().tobytes())
    return digest.hexdigest()[:16] if tensors else None
