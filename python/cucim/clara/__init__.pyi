from . import cache, cli, converter, filesystem, io
from ._counters import decoder_counts
from ._dtype import DLDataType, DLDataTypeCode
from ._image import CuImage
from ._pyramid import write_pyramid

__all__ = [
    "CuImage",
    "DLDataType",
    "DLDataTypeCode",
    "cache",
    "cli",
    "converter",
    "decoder_counts",
    "filesystem",
    "io",
    "write_pyramid",
]
