"""What a format gives for a file."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cucim._native import Level
from cucim.clara._description import Description, Spacing, default_channel_names


@dataclass(frozen=True)
class Slide:
    """An open file. It is closed when the last of its levels is dropped."""

    format: str
    levels: Sequence[Level]
    # Described only when asked for, so that a damaged label does not keep a slide from opening.
    associated_images: Mapping[str, Callable[[], Level]] = field(default_factory=dict)
    spacings: Mapping[str, Spacing] = field(default_factory=dict)
    raw_metadata: str = ""
    sections: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def describe(self, path: str | bytes | os.PathLike[str]) -> Description:
        base = self.levels[0]
        return Description(
            path=os.fsdecode(path),
            format=self.format,
            dims="YXC",
            shape=(*base.size[::-1], base.channel_count),
            typestr=base.typestr,
            channel_names=default_channel_names(base.channel_count),
            spacings=self.spacings,
            level_sizes=tuple(level.size for level in self.levels),
            tile_sizes=tuple(level.tile_size for level in self.levels),
            associated_images=frozenset(self.associated_images),
            raw_metadata=self.raw_metadata,
            sections=self.sections,
        )


def positive_number(text: object) -> float | None:
    """`text` as a finite number above zero, with a decimal point or comma; otherwise None."""
    try:
        number = float(str(text).replace(",", "."))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def micron_spacings(x: float | None, y: float | None) -> dict[str, Spacing]:
    """The spacings of a pixel of `x` by `y` micrometres; none unless both are known."""
    if not (x and y):
        return {}
    return {"X": Spacing(x, "micrometer"), "Y": Spacing(y, "micrometer")}
