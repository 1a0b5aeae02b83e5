"""The choices that decide what an extraction holds."""

from dataclasses import dataclass

from cucim.pathology._tasks.cutting import Cutting

FORMATS = ("hdf5", "webdataset", "coords")


@dataclass(frozen=True, kw_only=True)
class Parameters(Cutting):
    format: str
    shard_size: int | None
    jpeg_quality: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format not in FORMATS:
            raise ValueError(f"format must be hdf5, webdataset or coords, not {self.format!r}")
        if self.format != "webdataset":
            if self.jpeg_quality:
                raise ValueError("--jpeg-quality needs --format webdataset")
        elif (self.shard_size or 0) < 1:
            raise ValueError(f"shard_size must be at least 1, not {self.shard_size}")
        elif self.jpeg_quality not in (None, *range(1, 101)):
            raise ValueError(f"jpeg_quality must be from 1 to 100, not {self.jpeg_quality}")
