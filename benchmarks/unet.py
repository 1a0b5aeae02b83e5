"""A U-Net with random weights, for the benchmarks of segmentation."""

import itertools

import torch
from torch import nn


class UNet(nn.Module):
    """From RGB to the scores of three classes, with so many features at each level."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.downs = nn.ModuleList(itertools.starmap(_block, itertools.pairwise((3, *widths))))
        pairs = itertools.pairwise(widths[::-1])
        self.ups = nn.ModuleList(_block(wide + narrow, narrow) for wide, narrow in pairs)
        self.head = nn.Conv2d(widths[0], 3, 1, bias=False)
        for weights in self.parameters():
            nn.init.kaiming_normal_(weights)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        *upper, lowest = self.downs
        skips = []
        for down in upper:
            skips.append(down(features))
            features = nn.functional.max_pool2d(skips[-1], 2)
        features = lowest(features)
        for up in self.ups:
            features = up(torch.cat([nn.functional.interpolate(features, None, 2), skips.pop()], 1))
        scores: torch.Tensor = self.head(features)
        return scores


def _block(given: int, made: int) -> nn.Module:
    first, second = (nn.Conv2d(it, made, 3, padding=1, bias=False) for it in (given, made))
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
