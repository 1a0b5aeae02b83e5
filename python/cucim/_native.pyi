import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

version: str
git_commit: str

class Source: ...

class Level:
    size: tuple[int, int]
    tile_size: tuple[int, int]
    channel_count: int
    typestr: str

class Directory:
    def __contains__(self, tag: int) -> bool: ...
    def integer(self, tag: int) -> int | None: ...
    def real(self, tag: int) -> float | None: ...
    def text(self, tag: int) -> bytes: ...
    def describe(self, label: str, fill: int) -> Level: ...

class SlideLayout:
    format: str
    fill: int
    levels: list[Directory]
    associated_images: dict[str, Directory]

class TiffFile:
    def __init__(self, source: Source) -> None: ...
    @staticmethod
    def recognises(source: Source) -> bool: ...
    def find_layout(self) -> SlideLayout: ...

class Pixels:
    address: int
    shape: tuple[int, int, int, int]
    typestr: str
    device: int | None
    def __init__(self, array: NDArray[Any]) -> None: ...
    def copy_to(self, device: int | None) -> Pixels: ...
    def as_level(self, name: str) -> Level: ...
    def dlpack(self, as_batch: bool, is_versioned: bool) -> Any: ...
    def dlpack_device(self) -> tuple[int, int]: ...

class Reader:
    def __init__(
        self,
        level: Level,
        origins: NDArray[np.int64],
        size: tuple[int, int],
        device: int | None,
        batch_size: int = 1,
        workers: int = 0,
        prefetch: int = 2,
        buffer: tuple[object, int, int] | None = None,
        jpeg_decoder: str = "",
    ) -> None: ...
    def next(self) -> Pixels | None: ...

class Decoded(enum.Enum):
    STORED_BYTES = 0
    SAMPLES = 1
    RGB = 2
    YCBCR = 3
    DECLINED = 4

class Machine:
    vendor: str
    runtime_version: str
    runtime_library: str
    compiler_version: str
    compiler_library: str
    device_names: list[str]

def open_file(path: bytes) -> Source: ...
def set_fallback_codec(
    decode: Callable[[int, bytes, int], tuple[Decoded, NDArray[Any]]],
) -> None: ...
def linked_codec_names() -> list[str]: ...
def decoder_counts() -> dict[str, int]: ...
def stop_threads() -> None: ...
def set_package_folders(folders: Sequence[bytes]) -> None: ...
def describe_machine() -> Machine: ...
def current_device() -> int: ...
def device_of(address: int) -> int: ...
def test_jpeg_decoder(name: str, device: int | None) -> None: ...
