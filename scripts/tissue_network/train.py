"""Trains the network of the tissue mask. README.md beside this file lists the pictures."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from examples import Examples
from torch import Tensor, nn

from cucim.pathology._regions.tissue import network

_COST_OF_LOST_TISSUE = 3  # against that of keeping glass
_COST_WHERE_HARD = 4
_SIDE, _LEARNING_RATE, _WARM_UP = 256, 1e-2, 0.02
_UNKNOWN = 0.25, 0.75


class Convolution(nn.Module):
    """Its weights are a matrix, which is what Muon optimises."""

    def __init__(self, taken: int, side: int, made: int, is_last: bool) -> None:
        super().__init__()
        self.shape = made, side, side, taken
        self.matrix = nn.Parameter(nn.init.kaiming_normal_(torch.empty(made, side * side * taken)))
        self.norm = nn.BatchNorm2d(made, momentum=0.02)
        self.activation = nn.Identity() if is_last else nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.matrix.view(self.shape).permute(0, 3, 1, 2)
        x = nn.functional.conv2d(x.permute(0, 3, 1, 2), kernel, padding=self.shape[1] // 2)
        result: Tensor = self.activation(self.norm(x))
        return result.permute(0, 2, 3, 1)

    def as_stored(self) -> Tensor:
        norm = self.norm.state_dict()
        gain = norm["weight"] / (norm["running_var"] + self.norm.eps).sqrt()
        return torch.vstack([self.matrix.T * gain, norm["bias"] - norm["running_mean"] * gain])


class Layers(nn.Module):
    """A `network.Layer` that makes each convolution when it is first asked for."""

    def __init__(self) -> None:
        super().__init__()
        self.named: dict[str, Convolution] = {}

    def forward(self, name: str, x: Tensor, side: int, made: int) -> Tensor:
        if name not in self.named:
            self.named[name] = Convolution(x.shape[-1], side, made, is_last=name == "odds")
            self.add_module(name, self.named[name])
        result: Tensor = self.named[name](x)
        return result

    def save(self, path: Path) -> None:
        stored = {name: it.as_stored().half().numpy(force=True) for name, it in self.named.items()}
        np.savez_compressed(path, allow_pickle=False, **stored)


def loss_of(layers: Layers, pictures: Tensor, labels: Tensor) -> Tensor:
    features = network.features(pictures, torch)
    with torch.autocast("cuda", torch.bfloat16, enabled=pictures.is_cuda, cache_enabled=False):
        odds = network.log_odds(features, layers)
    is_true, is_false = labels[..., :2] > _UNKNOWN[1], labels[..., :2] < _UNKNOWN[0]
    weights = is_true.float() + is_false
    weights[..., 0] += (_COST_OF_LOST_TISSUE - 1) * is_true[..., 0] * is_false[..., 1]
    # Glass under ink is rare, and must not be taken for tissue that is hidden.
    weights[..., 0] += is_false[..., 0] * is_true[..., 1]
    weights += (weights > 0) * labels[..., 2:] * _COST_WHERE_HARD
    return nn.functional.binary_cross_entropy_with_logits(odds.float(), is_true.float(), weights)


def replayed(step: Callable[[], None]) -> Callable[[], None]:
    """A GPU runs the step's small kernels faster than Python launches them."""
    if not torch.cuda.is_available():
        return step
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        step()
    return graph.replay


def train(examples: Examples, seconds: float, batch_size: int) -> Layers:
    layers, losses = Layers(), []
    latest = loss_of(layers, *examples.batch(batch_size, _SIDE)).detach()

    def find_gradients() -> None:
        layers.zero_grad()
        loss = loss_of(layers, *examples.batch(batch_size, _SIDE))
        loss.backward()
        latest.copy_(loss.detach())

    matrices, others = ([it for it in layers.parameters() if it.ndim == n] for n in (2, 1))
    optimisers = (
        torch.optim.Muon(matrices, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others),
    )
    step, start = replayed(find_gradients), time.monotonic()
    while (done := (time.monotonic() - start) / seconds) < 1:
        step()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(done / _WARM_UP, 1 - done)
            optimiser.step()
        losses.append(latest.clone())
        if len(losses) % 250 == 0:
            print(f"step {len(losses)}: loss {torch.stack(losses[-250:]).mean():.4f}", flush=True)
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder of pictures of up to 1024 pixels")
    parser.add_argument("output", type=Path, help=f"a file such as {network.WEIGHTS}/first.npz")
    parser.add_argument("--labels", type=Path, default=Path(__file__).with_name("labels"))
    parser.add_argument("--set-aside", nargs="*", default=[], metavar="PICTURE", help="not to use")
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--batch-size", type=int, default=24)
    options = parser.parse_args()
    pictures = [
        path
        for path in sorted(options.pictures.iterdir())
        if (options.labels / f"{path.stem}.png").exists() and path.name not in options.set_aside
    ]
    if not pictures:
        parser.error(f"no picture in {options.pictures} has a label in {options.labels}")
    torch.manual_seed(0)
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    examples = Examples(pictures, options.labels)
    train(examples, options.seconds, options.batch_size).save(options.output)


if __name__ == "__main__":
    main()
