"""Random numbers, fields and shapes for a batch of square pictures, made on the default device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate


@dataclass(frozen=True)
class Chance:
    """Numbers have the shape (count, 1, 1, 1), and fields (count, 1, side, side)."""

    count: int
    side: int

    def between(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1).uniform_(low, high)

    def scale(self, low: float, high: float) -> Tensor:
        return self.between(math.log(low), math.log(high)).exp()

    def sometimes(self, share: float) -> Tensor:
        return (self.between(0, 1) < share).float()

    def one_of(self, colours: Tensor) -> Tensor:
        return colours[torch.randint(len(colours), (self.count,))][..., None, None]

    def field(self, grain: int, channels: int = 1) -> Tensor:
        """Normal noise that varies over `grain` pixels."""
        cells = self.side // grain + (grain > 1)
        noise = torch.randn(self.count, channels, cells, cells)
        return noise if grain == 1 else interpolate(noise, self.side, mode="bicubic")

    def turned_axes(self) -> tuple[Tensor, Tensor]:
        """Coordinates from the middle, at any angle; half of the time, along the picture's axes."""
        steps = torch.arange(self.side) - self.side / 2
        quarters = self.between(0, 4)
        angle = math.pi / 2 * torch.lerp(quarters, quarters.floor(), self.sometimes(0.5))
        x, y = steps, steps[:, None]
        return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()

    def near(self) -> tuple[Tensor, Tensor]:
        """The same, from any point of the picture."""
        x, y = self.turned_axes()
        reach = self.side / 2
        return x + self.between(-reach, reach), y + self.between(-reach, reach)

    def box(self, radius: Tensor) -> Tensor:
        """1 inside a rectangle, whose sides are about `radius` from its middle."""
        x, y = self.near()
        return (torch.maximum(x.abs(), y.abs() * self.scale(0.7, 1.4)) < radius).float()

    def distance_to_stroke(self, pace: Tensor, joints: int = 10) -> Tensor:
        """A stroke wanders on from a random point, by `pace` pixels between its joints."""
        turns = torch.randn(self.count, joints, 1, 1) * self.scale(0.05, 1.2)
        angles = (turns + self.between(-0.6, 0.6)).cumsum(1) + self.between(0, 2 * math.pi)
        along = angles.cos(), angles.sin()
        steps = torch.arange(0.5, self.side, 2)
        x, y = (
            axis - self.between(0, self.side) - pace * (it.cumsum(1) - it - it.sum(1, True) / 2)
            for axis, it in zip((steps, steps[:, None]), along, strict=True)
        )
        gone = torch.minimum((x * along[0] + y * along[1]).relu(), pace)
        distance = torch.hypot(x - gone * along[0], y - gone * along[1]).amin(1, True)
        return interpolate(distance, self.side, mode="bilinear")
