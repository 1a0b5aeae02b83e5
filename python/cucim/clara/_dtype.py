"""Sample types, as DLPack describes them."""

import enum
from dataclasses import dataclass


class DLDataTypeCode(enum.IntEnum):
    """The kind of a sample."""

    DLInt = 0
    DLUInt = 1
    DLFloat = 2
    DLBfloat = 4


@dataclass(frozen=True)
class DLDataType:
    """The kind of a sample, its size in bits, and its lanes (1 for any image)."""

    code: int
    bits: int
    lanes: int


def dl_data_type(typestr: str) -> DLDataType:
    """The type that NumPy calls `typestr`."""
    return DLDataType("iuf".index(typestr[1]), 8 * int(typestr[2:]), 1)
