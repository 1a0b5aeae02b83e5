"""One slide shown on the grid of another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cucim import _native
from cucim._slides.description import Description, Size
from cucim._slides.kinds import Kind
from cucim._slides.point_map import PointMap
from cucim._slides.slide import Frame, Slide, pixel_spacings
from cucim._slides.view import Pair, level_for

_SMALLEST_AVERAGED_STEP = 1.25  # up to here, blending four pixels aliases little


class PixelGrid(NamedTuple):
    """The pixels of a slide, without what they show."""

    level_sizes: Sequence[Size]
    downsamples: Sequence[float]
    pixel_size: Pair | None
    magnification: float | None

    @classmethod
    def of(cls, described: Description) -> "PixelGrid":
        return cls(*(getattr(described, name) for name in cls._fields))


@dataclass(frozen=True)
class Warp:
    grid: PixelGrid
    transform: PointMap  # from that grid to the slide

    @property
    def digest(self) -> str:
        return f"{self.transform.digest} {list(map(list, self.grid.level_sizes))}"

    def applied_to(self, slide: Slide, described: Description) -> Slide:
        """It keeps what describes the values, and drops what describes the old place."""
        mesh = _native.Mesh(self.transform.node_positions())
        blends = described.kind is not Kind.LABELS

        def warped(levels: Sequence[_native.Level]) -> list[_native.Level]:
            made = []
            for size, downsample in zip(self.grid.level_sizes, self.grid.downsamples, strict=True):
                scale = downsample * self.transform.scale
                number = min(level_for((scale, scale), described), len(levels) - 1)
                unit = described.downsamples[number]
                step = scale / unit if blends and scale / unit >= _SMALLEST_AVERAGED_STEP else 1
                spacing = self.transform.spacing / downsample
                made.append(levels[number].warped(size, mesh, spacing, unit, step, blends))
            return made

        stack, indexed = slide.stack, slide.indexed
        others = {axis: it for axis, it in slide.spacings.items() if axis not in "XY"}
        return replace(
            slide,
            levels=warped(slide.levels),
            stack=stack and replace(stack, levels_at=lambda z, t: warped(stack.levels_at(z, t))),
            indexed=indexed
            and (lambda: self.applied_to(indexed(), replace(described, kind=Kind.LABELS))),
            downsamples=self.grid.downsamples,
            spacings=others | pixel_spacings(*self.grid.pixel_size or (None, None)),
            is_spacing_measured=True,
            magnification=self.grid.magnification,
            format="registered",
            raw_metadata="",
            all_fields=dict,
            sections={},
            is_known_to_openslide=False,
            directories=(),
            orientation=1,
            frame=Frame(),
            label_images={},
            other_series=(),
            preloaded={},
        )
