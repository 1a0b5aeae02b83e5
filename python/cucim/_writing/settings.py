"""What the user chooses, and what a container asks for."""

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_LARGEST_TILE = 8192


@dataclass(frozen=True)
class Settings:
    tile_size: int = 256
    compression: str | None = "auto"
    quality: int = 90
    keeps_associated: bool = False
    dicom_fields: Mapping[str, Any] = field(default_factory=dict)
    gpu: int | None = None
    workers: int = 0

    def __post_init__(self) -> None:
        if operator.index(self.tile_size) % 16 or not 0 < self.tile_size <= _LARGEST_TILE:
            raise ValueError(
                f"the tile size must be a multiple of 16 up to {_LARGEST_TILE}, "
                f"not {self.tile_size}"
            )

    @property
    def threads(self) -> int:
        return self.workers or len(os.sched_getaffinity(0))


class Rules(NamedTuple):
    """How a container wants a picture's tiles."""

    name: str
    codecs: tuple[str, ...]  # after JPEG, the first is what "auto" takes
    has_page_for_each_channel: bool = False
    has_predictor: bool = False
    has_gzip: bool = False  # as the wrapper of Deflate, in place of zlib's
    has_one_tile_size: bool = False  # in all levels
