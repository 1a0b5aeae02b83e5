from . import cache, cli, filesystem, io
from ._counters import decoder_counts
from ._dtype import DLDataType, DLDataTypeCode
from ._image import CuImage

__all__ = [
    "CuImage",
    "DLDataType",
    "DLDataTypeCode",
    "cache",
    "cli",
    "decoder_counts",
    "filesystem",
    "io",
]
