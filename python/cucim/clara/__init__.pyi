from . import cli, io
from ._counters import decoder_counts
from ._dtype import DLDataType, DLDataTypeCode
from ._image import CuImage

__all__ = ["CuImage", "DLDataType", "DLDataTypeCode", "cli", "decoder_counts", "io"]
