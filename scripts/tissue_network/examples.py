"""Training examples: real sections, restained, with ink, film, dirt and edges drawn over them."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from chance import Chance
from PIL import Image
from torch import Tensor, lerp
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, max_pool2d

_LARGEST_SIDE = 1024
_SPOTS_IN_A_PICTURE = 4096
# Optical densities in red, green and blue.
_INKS = [
    *[(2.2, 2.3, 2.2), (2.0, 2.2, 2.5), (1.9, 2.1, 1.8)],  # black
    *[(2.2, 1.3, 0.3), (1.6, 1.1, 0.2), (1.3, 0.6, 0.25)],  # blue
    *[(1.7, 0.5, 0.9), (1.6, 0.55, 0.65), (1.2, 0.3, 1.2)],  # green
    *[(0.1, 1.5, 1.1), (0.2, 1.7, 1.6), (0.05, 0.9, 0.6)],  # red
]
_STAINS = [(0.1, 0.7, 0.3), (0.5, 0.9, 0.4), (0.6, 0.6, 0.25), (0.5, 0.8, 1.1), (0.15, 0.5, 0.2)]


class Scene(NamedTuple):
    """Labels run from 0 to 1, and are a half where they are not known."""

    density: Tensor  # over that of the glass
    tissue: Tensor
    ink: Tensor


class Examples:
    """A label is a picture of the same name whose red is tissue and whose blue is ink."""

    def __init__(self, pictures: list[Path], labels: Path) -> None:
        pages = [
            _page(it, labels / f"{it.stem}.png", shrink) for it in pictures for shrink in (1, 2)
        ]
        self._sizes = torch.tensor([page.shape[:0:-1] for page in pages])
        self._tops = (self._sizes[:, 1].cumsum(0) - self._sizes[:, 1]).float()
        self._atlas = torch.zeros(1, 5, int(self._sizes[:, 1].sum()), _LARGEST_SIDE)
        for page, top in zip(pages, self._tops.int().tolist(), strict=True):
            self._atlas[0, :, top : top + page.shape[1], : page.shape[2]] = page
        self._spots = torch.stack([_telling_spots(page) for page in pages])
        dirt = [_is_dirty(Scene(*page[None].split([3, 1, 1], 1))).mean() for page in pages[::2]]
        self._draw = torch.multinomial(1 + 10 * torch.stack(dirt), 4096, replacement=True)
        self._inks, self._stains = torch.tensor(_INKS), torch.tensor(_STAINS)

    def batch(self, count: int, side: int) -> tuple[Tensor, Tensor]:
        """Pictures from 0 to 255; and their tissue, their ink, and where they are hard."""
        chance = Chance(count, side)
        scene = _restained(self._cut(chance), chance)
        is_left = lerp(chance.box(chance.scale(20, 120)), torch.ones(()), chance.sometimes(0.87))
        scene = Scene(*(it * is_left for it in scene))
        scene = _with_plain_tissue(scene, chance, chance.one_of(self._stains))
        scene = _with_glass_of(scene, _restained(self._cut(chance), chance), chance)
        for share in 0.4, 0.2:
            scene = _with_ink(scene, chance, chance.one_of(self._inks), share)
        scene = _with_dirt(scene, chance, chance.one_of(self._stains))
        pictures, labels = _with_unscanned_fill(_scanned(scene.density, chance), scene, chance)
        return pictures.permute(0, 2, 3, 1), labels.permute(0, 2, 3, 1)

    def _cut(self, chance: Chance) -> Scene:
        page = 2 * self._draw[torch.randint(len(self._draw), (chance.count,))]
        page += chance.sometimes(0.25).flatten().long()
        spots = self._spots[page, torch.randint(_SPOTS_IN_A_PICTURE, (chance.count,))]
        step = lerp(chance.scale(0.75, 1.35), chance.scale(0.3, 1), chance.sometimes(0.2))
        x, y = chance.near()
        offsets = torch.stack([x * chance.between(-1, 1).sign() * step, y * step], -1)
        last = (self._sizes[page] - 1)[:, None, None, None]
        points = last - ((spots[:, None, None, None] + offsets) % (2 * last) - last).abs()
        points[..., 0] *= 2 / (_LARGEST_SIDE - 1)
        points[..., 1] += self._tops[page][:, None, None, None]
        points[..., 1] *= 2 / (self._atlas.shape[2] - 1)
        cut = grid_sample(self._atlas, points.view(1, -1, chance.side, 2) - 1, align_corners=True)
        planes = cut.view(5, chance.count, chance.side, chance.side).transpose(0, 1)
        return Scene(*planes.contiguous().split([3, 1, 1], 1))


def _page(picture: Path, label: Path, shrink: int) -> Tensor:
    light, marks = (
        np.asarray(Image.open(it).convert("RGB").reduce(shrink), np.float32)
        for it in (picture, label)
    )
    glass = light[(marks.max(-1) == 0) & (light.min(-1) < 254)]
    white = np.median(glass, 0) if len(glass) > 1000 else np.percentile(light, 98, (0, 1))
    planes = np.dstack([np.log((white + 1) / (light + 1)), marks[..., ::2] / 255])
    return torch.tensor(planes, dtype=torch.float32).permute(2, 0, 1)


def _telling_spots(page: Tensor) -> Tensor:
    """Mostly where it is hard, which is rare."""
    scene = Scene(*page[None].split([3, 1, 1], 1))
    weights = 1 + 2 * scene.tissue + 8 * (_is_dirty(scene) + _is_misleading(scene)) + 3 * scene.ink
    spots = torch.multinomial(weights.flatten(), _SPOTS_IN_A_PICTURE, replacement=True)
    return torch.stack([spots % page.shape[2], spots // page.shape[2]], -1)


def _blurred(planes: Tensor, side: int) -> Tensor:
    return avg_pool2d(planes, side, 1, side // 2, count_include_pad=False)


def _is_dirty(scene: Scene) -> Tensor:
    is_bare = max_pool2d(scene.tissue + scene.ink, 7, 1, 3) < 0.1
    return (is_bare & (scene.density.abs().amax(1, True) > 0.03)).float()


def _is_misleading(scene: Scene) -> Tensor:
    """Tissue that is as pale as glass, or as dense as ink."""
    density = _blurred(scene.density.amax(1, True), 5)
    return ((scene.tissue - scene.ink > 0.9) & ((density < 0.06) | (density > 1.5))).float()


def _restained(scene: Scene, chance: Chance) -> Scene:
    grey = scene.density.mean(1, True)
    tint = scene.density - grey
    angle = chance.between(-1, 1) * (0.4 + (math.pi - 0.4) * chance.sometimes(0.3))
    tint = tint * angle.cos() + (tint.roll(1, 1) - tint.roll(-1, 1)) * angle.sin() / 3**0.5
    tint *= lerp(chance.scale(0.7, 1.3), chance.between(0.1, 1), chance.sometimes(0.2))
    strength = lerp(chance.scale(0.75, 1.3), chance.scale(0.2, 2.2), chance.sometimes(0.35))
    # What is pale already fades no further, or it would be labelled and not seen.
    strength = lerp(strength, strength.clamp(0.7, 1.4), (-grey.abs() / 0.08).exp())
    is_near = _blurred(max_pool2d(scene.tissue + scene.ink, 5, 1, 2).clamp(max=1), 3)
    return scene._replace(
        density=(grey + tint) * strength * (1 - chance.sometimes(0.15) * (1 - is_near))
    )


def _with_plain_tissue(scene: Scene, chance: Chance, stain: Tensor) -> Scene:
    """What is stained and wide is tissue, even if it shows no structure, as when it is blurred."""
    x, y = chance.near()
    is_dark = chance.sometimes(0.3)
    radius = chance.scale(20, 400) + 70 * is_dark
    disc = (radius - torch.hypot(x, y)).clamp(0, 1)
    inside = lerp(disc, chance.box(radius), chance.sometimes(0.5)) * chance.sometimes(0.08)
    colour = stain * chance.scale(0.12, 2).clamp(min=radius / 600) * chance.between(0.8, 1.2, 3)
    colour = lerp(colour, chance.between(0.9, 1.7) + chance.between(-0.15, 0.15, 3), is_dark)
    grain = lerp(chance.field(8), chance.field(1, 3), chance.sometimes(0.5))
    density = colour * (1 + grain * chance.scale(0.002, 0.5) * chance.sometimes(0.75))
    return Scene(
        lerp(scene.density, density, inside),
        torch.maximum(scene.tissue, inside),
        scene.ink * (1 - inside),
    )


def _with_glass_of(scene: Scene, other: Scene, chance: Chance) -> Scene:
    """The real ink and dirt of another picture."""
    is_glass = _blurred(1 - max_pool2d((other.tissue > 0.1).float(), 5, 1, 2), 3)
    share = is_glass * chance.sometimes(0.3)
    ink = torch.maximum(scene.ink, other.ink * share)
    return Scene(scene.density + other.density * share, scene.tissue, ink)


def _with_ink(scene: Scene, chance: Chance, colour: Tensor, share: float) -> Scene:
    radius = chance.scale(2.5, 32)
    is_dot = chance.sometimes(0.15)
    distance = chance.distance_to_stroke(radius * chance.scale(0.7, 6) * (1 - 0.95 * is_dot))
    across = distance / radius * (1 + chance.field(32) * chance.between(0, 0.15))
    softness = (chance.scale(0.02, 0.5) * radius).clamp(min=0.4) / radius
    cover = torch.sigmoid(2 * (1 - across) / softness) * chance.sometimes(share)
    streaks = torch.sin(across * chance.between(2, 12) + chance.field(64)) * chance.scale(
        0.01, 0.35
    )
    uneven = chance.field(32) * chance.between(0, 0.3) + chance.field(4) * chance.scale(0.003, 0.1)
    bubbles = (chance.field(4) - chance.between(1.3, 5)).clamp(0, 0.8)
    depth = chance.scale(0.35, 1.6) * (streaks + uneven).exp() * (1 - bubbles)
    density = cover * depth * colour * chance.between(0.8, 1.2, 3)
    ink = torch.maximum(scene.ink, (1.5 * cover).clamp(max=1))
    return Scene(scene.density + density, scene.tissue, ink)


def _with_dirt(scene: Scene, chance: Chance, stain: Tensor) -> Scene:
    def line(distance: Tensor, widest: float, share: float) -> Tensor:
        inside = (chance.scale(0.5, widest) - distance.abs()).clamp(0, 1)
        return inside * chance.scale(0.05, 2) * chance.sometimes(share)

    x, y = chance.near()
    from_bubble = torch.hypot(x, y * chance.scale(0.7, 1.4)) - chance.scale(6, 120)
    edge = chance.near()[0]
    grey = (
        line(from_bubble, 2.5, 0.12)
        + line(edge, 6, 0.15)
        + (edge > 0) * chance.between(0, 0.06) * chance.sometimes(0.08)
        + line(chance.distance_to_stroke(chance.scale(1, 20), 5), 1.5, 0.15)
        + (chance.field(2) - chance.between(2.5, 5)).relu() * chance.scale(0.3, 4)
        + (chance.field(16) - chance.between(1.8, 6)).relu() * chance.scale(0.05, 0.4)
        + (x / chance.scale(15, 120) % 1) * chance.between(-0.025, 0.025) * chance.sometimes(0.2)
    )
    film = (chance.field(64) + chance.field(16) * chance.between(0, 0.15)).relu()
    film = film * stain * chance.scale(0.02, 0.25) * chance.sometimes(0.15)
    dirt = grey * chance.between(0.92, 1.08, 3) + film
    return scene._replace(density=scene.density + dirt * chance.sometimes(0.75))


def _scanned(density: Tensor, chance: Chance) -> Tensor:
    is_dim = chance.sometimes(0.25)
    glass = lerp(chance.between(232, 255), chance.between(180, 245), is_dim)
    glass = glass * (1 + chance.between(-1, 1, 3) * (0.012 + 0.085 * is_dim))
    light = (-density + chance.field(128) * chance.between(-0.008, 0.008).relu()).exp() * glass
    light = lerp(light, glass, chance.between(0, 0.1) * chance.sometimes(0.4))  # flare
    blurred = _blurred(light, 3)
    light = lerp(light, blurred, chance.between(-1.2, 1) * chance.sometimes(0.6))
    light = lerp(light, _blurred(blurred, 3), chance.sometimes(0.05))
    noise = chance.field(1, 3) * chance.scale(0.2, 3) * chance.sometimes(0.4)
    return (light + noise).round().clamp(0, 255)


def _with_unscanned_fill(pictures: Tensor, scene: Scene, chance: Chance) -> tuple[Tensor, Tensor]:
    is_hard = _is_dirty(scene) + _is_misleading(scene)
    labels = torch.cat([scene.tissue, scene.ink, is_hard], 1)
    is_empty = max_pool2d(scene.tissue, 16) < 0.1
    is_skipped = is_empty & (avg_pool2d(chance.field(64), 16) > chance.between(-2, 1))
    fill = interpolate(is_skipped.float(), chance.side) * chance.sometimes(0.12)
    fill = torch.maximum(fill, (1 - chance.box(chance.scale(50, 300))) * chance.sometimes(0.12))
    is_white = chance.sometimes(0.7)
    colour = 255 * is_white + (1 - is_white) * chance.between(-6, 6).relu().round()
    return lerp(pictures, colour, fill), labels * (1 - fill)
