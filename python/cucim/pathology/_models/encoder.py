"""A model that turns patches into features, as its specification says."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim.pathology._batches.runs import Run
from cucim.pathology._batches.tensors import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    device_of,
    scaling_for,
    tensor_of,
    torch,
    upload,
)
from cucim.pathology._regions.slides import RGB, PixelKind

from .loading import input_shape
from .model import Model, is_exported
from .pooling import features_of
from .resizing import resized
from .spec import BY_PROCESSOR, POOLS, ModelSpec
from .transformers_models import processed
from .ways import Runner


@dataclass(frozen=True)
class Encoder:
    model: Model
    spec: ModelSpec
    _limits: dict[Any, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, model: Model, **given: Any) -> "Encoder":
        """`given` are fields of the specification. Those that are not None override the model's."""
        given = {name: it for name, it in given.items() if it is not None}
        for name in given.keys() & {"mean", "std"}:
            given[name] = tuple(np.ravel(given[name]).astype(float).tolist())
        spec = model.described().spec
        assert spec
        if given.get("pool", spec.pool) not in POOLS:
            raise ValueError(f"pool must be one of {', '.join(POOLS)}, not {given['pool']!r}")
        if spec.doubt and not {"mean", "std"} <= given.keys():
            raise ValueError(
                f"the normalisation of {model.name} cannot be known, since {spec.doubt}; give the "
                "mean and std that it was trained with (--mean, --std), or a name that "
                "`cucim models` lists with --weights"
            )
        if spec.interpolation == BY_PROCESSOR and given.keys() & {"mean", "std"}:
            raise ValueError(f"{model.name} is fed by its own image processor; give no mean or std")
        return cls(model, replace(spec, **given))

    def scaling(self, kind: PixelKind) -> NDArray[np.float32]:
        return scaling_for(kind, self.spec.mean or IMAGENET_MEAN, self.spec.std or IMAGENET_STD)

    def runner(self, way: str, gpu: int | None) -> Runner:
        return Runner.of(self.model.network, way, device_of(gpu), self.spec.pool)

    def features(self, runner: Runner, runs: list[Run], kind: PixelKind) -> torch.Tensor:
        """As float32 of shape (N, D), on the device that the patches were read to."""
        pixels, network = self._input(runs, kind, runner.dtype), self.model.network
        count = input_shape(network)[0] if is_exported(network) else None
        with runner.running(pixels.device):
            if not count:
                return features_of(runner.network, pixels, self.spec.pool)
            padding = pixels.new_zeros(-len(pixels) % count, *pixels.shape[1:])
            batches = torch.cat([pixels, padding]).split(count)
            parts = [features_of(runner.network, it, self.spec.pool) for it in batches]
            return torch.cat(parts)[: len(pixels)]

    def _input(self, runs: list[Run], kind: PixelKind, dtype: str) -> torch.Tensor:
        scaling = self.scaling(kind)
        if self.spec.interpolation == BY_PROCESSOR:
            patches = tensor_of(runs, kind, "uint8", scaling)
            pixels = processed(self.model.described().processor, patches.cpu().numpy())
            return pixels.to(patches.device, getattr(torch, dtype))
        pixels = tensor_of(runs, kind, dtype, scaling)
        if kind != RGB:
            return resized(pixels, self.spec)
        if (key := (pixels.device, dtype)) not in self._limits:
            gain, bias = upload(scaling, pixels.device.index)[..., None, None]
            self._limits[key] = bias.to(pixels.dtype), (255 * gain + bias).to(pixels.dtype)
        return resized(pixels, self.spec, self._limits[key])
