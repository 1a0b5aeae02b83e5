"""A segmentation network, as a function from tiles to the probability of each class."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array
from cucim.pathology._batches.tensors import device_of, torch, upload
from cucim.pathology._regions.tiler import Tile, TiledImage

from .ways import Runner

ACTIVATIONS = "auto", "softmax", "sigmoid", "none"

Window = tuple[Tile, Array]


@dataclass(frozen=True)
class DensePrediction:
    """Of one image."""

    image: TiledImage
    side: int  # of the squares that the network gets
    batch_size: int
    has_fixed_batch: bool
    scaling: NDArray[np.float32]
    activation: str

    def probabilities(
        self, windows: Iterator[Window], runner_for: Callable[[Callable[[Runner], Any]], Runner]
    ) -> Iterator[Window]:
        """As (height, width, classes). `runner_for` is given a trial on the first batch."""
        scaling, runner = upload(self.scaling, self.image.gpu)[..., None, None], None
        activation = self.activation
        while batch := list(itertools.islice(windows, self.batch_size)):
            pixels = self._stacked([it for _, it in batch])
            with self.image.naming(batch[0][0]):
                if runner is None:
                    trial = pixels if self.has_fixed_batch else pixels[:2]
                    runner = runner_for(functools.partial(self._trial, trial, scaling))
                scores = self._scores(runner, pixels, scaling)
            activation = _activation_for(scores) if activation == "auto" else activation
            results = self.image.placed(_activated(scores, activation).permute(0, 2, 3, 1))
            for (tile, _), result in zip(batch, results, strict=False):
                yield tile, result[: tile.window.shape[0], : tile.window.shape[1]]

    def _stacked(self, windows: list[Array]) -> torch.Tensor:
        """A window at the image's edge is filled up with its mirror image."""
        squares = []
        for window in windows:
            if window.shape[:2] != (self.side,) * 2:
                padding = [(0, self.side - it) for it in window.shape[:2]]
                window = self.image.xp.pad(window, [*padding, (0, 0)], "symmetric")
            squares.append(torch.from_dlpack(window))
        squares += squares[-1:] * (self.batch_size - len(squares)) * self.has_fixed_batch
        return torch.stack(squares).permute(0, 3, 1, 2)

    def _trial(self, pixels: torch.Tensor, scaling: torch.Tensor, runner: Runner) -> torch.Tensor:
        return self._scores(runner, pixels, scaling).flatten(1)

    def _scores(self, runner: Runner, pixels: torch.Tensor, scaling: torch.Tensor) -> torch.Tensor:
        gain, bias = scaling
        layout = torch.channels_last if runner.way.startswith("fused") else torch.contiguous_format
        scaled = torch.addcmul(
            bias, pixels if pixels.dtype == torch.uint8 else pixels.float(), gain
        )
        with runner.running(device_of(self.image.gpu)):
            result = runner.network(scaled.to(getattr(torch, runner.dtype), memory_format=layout))
        if isinstance(result, Mapping):  # as torchvision and transformers give it
            result = result.get("out", result.get("logits"))
        result = result[0] if isinstance(result, tuple | list) and result else result
        shape = tuple(getattr(result, "shape", ()))
        if len(shape) != 4 or shape[0] != len(pixels) or not result.is_floating_point():
            raise ValueError(
                f"the model must give scores of shape ({len(pixels)}, classes, height, width), "
                f"and gave a {type(result).__name__}{f' of shape {shape}' if shape else ''}"
            )
        if shape[2:] != (self.side,) * 2:
            if any(self.side % it for it in shape[2:]):
                raise ValueError(
                    f"the model gave {shape[2]} by {shape[3]} scores for a tile of {self.side} "
                    "pixels, so it is not known where they lie; it must keep the size, or divide it"
                )
            result = torch.nn.functional.interpolate(result, self.side, mode="bilinear")
        scores: torch.Tensor = result.float()
        return scores


def _activation_for(scores: torch.Tensor) -> str:
    if scores.shape[1] == 1:
        return "none" if ((scores >= 0) & (scores <= 1)).all() else "sigmoid"
    return "none" if (scores >= 0).all() and ((scores.sum(1) - 1).abs() < 0.01).all() else "softmax"


def _activated(scores: torch.Tensor, activation: str) -> torch.Tensor:
    """A single channel is a class beside the background."""
    if activation != "none":
        scores = scores.softmax(1) if activation == "softmax" else scores.sigmoid()
    return torch.cat([1 - scores, scores], dim=1) if scores.shape[1] == 1 else scores
