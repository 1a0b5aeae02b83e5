"""Which patches to take: as the user asks for them, and as that comes out for one slide."""

import operator
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.reader import SlideReader
from cucim._slides.view import Channels

from .channels import channel_numbers, channel_order
from .frames import Frame, Sampling
from .slides import RGB, Locations, PixelKind, patch_channel_names

_LARGEST_PATCH = 16384


@dataclass(frozen=True)
class PatchSpec:
    """The patches of one slide. It is worked out once, and stored with whatever is made of them."""

    frame: Frame
    size: int
    overlap: int
    min_tissue: float
    pad: bool
    dtype: str
    channel_names: tuple[str, ...]
    channels: tuple[int, ...] | None = None  # of those stored; None for all, in their own order

    @property
    def footprint(self) -> NDArray[np.float64]:
        """A patch's width and height in level-0 pixels."""
        return self.size * np.array(self.frame.scale)

    @property
    def step(self) -> NDArray[np.float64]:
        """From one patch of the grid to the next, in level-0 pixels."""
        return (self.size - self.overlap) * np.array(self.frame.scale)

    @property
    def kind(self) -> PixelKind:
        kind = PixelKind(np.dtype(self.dtype), len(self.channel_names))
        return kind._replace(has_markers=kind == RGB and sorted(self.channel_names) != list("BGR"))

    def with_channels(self, slide: SlideReader, channels: Channels) -> "PatchSpec":
        chosen = channel_numbers(slide, channels)
        stored = slide.described.stored_channel_names
        is_colour = len(stored) == 3 and slide.described.may_be_bright_field
        names = tuple("RGB"[n] if is_colour else stored[n] for n in chosen)
        return replace(self, channels=chosen, channel_names=names)

    def with_channels_named(self, names: Sequence[str], slide_name: str) -> "PatchSpec":
        """In the order of `names`. Raises ValueError if it has other channels."""
        order = channel_order(self.channel_names, names, slide_name)
        if order == sorted(order):
            return self
        stored = self.channels or range(len(order))
        own = tuple(self.channel_names[n] for n in order)
        return replace(self, channels=tuple(stored[n] for n in order), channel_names=own)

    def reader(
        self,
        slide: SlideReader,
        locations: Locations,
        gpu: int | None,
        batch_size: int,
        threads: int,
    ) -> _native.Reader:
        view = self.frame.view(slide, gpu)
        if self.channels:
            view = view.with_channels(self.channels, slide.described)
        return view.reader(locations, (self.size, self.size), batch_size, threads)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "PatchSpec":
        def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(it) if isinstance(it, list) else it for key, it in fields.items()}

        return replace(cls(**with_tuples(stored)), frame=Frame(**with_tuples(stored["frame"])))


@dataclass(frozen=True)
class Patching:
    """Squares of `size` pixels, on any slide."""

    size: int
    sampling: Sampling = field(default_factory=Sampling)
    overlap: int = 0
    min_tissue: float = 0.25
    pad: bool = False
    channels: Channels | None = None

    def __post_init__(self) -> None:
        if not 0 < operator.index(self.size) <= _LARGEST_PATCH:
            raise ValueError(f"size must be from 1 to {_LARGEST_PATCH}, not {self.size}")
        if not 0 <= operator.index(self.overlap) < self.size:
            raise ValueError(
                f"overlap must be from 0 to {self.size - 1} pixels, not {self.overlap}"
            )
        if not 0 <= self.min_tissue <= 1:
            raise ValueError(f"min_tissue must be from 0 to 1, not {self.min_tissue}")

    def on(self, slide: SlideReader) -> PatchSpec:
        grid = int(self.size), int(self.overlap), float(self.min_tissue), bool(self.pad)
        pixels = slide.described.typestr, patch_channel_names(slide)
        spec = PatchSpec(self.sampling.on(slide), *grid, *pixels)
        return spec if self.channels is None else spec.with_channels(slide, self.channels)

    def parameters(self) -> dict[str, Any]:
        """By the names of the commands' options."""
        own = asdict(self)
        return {"size": own.pop("size"), **own.pop("sampling"), **own}
