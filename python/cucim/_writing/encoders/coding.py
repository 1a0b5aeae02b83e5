"""What a container must say about its tiles."""

from typing import NamedTuple


class Coding(NamedTuple):
    codec: str  # none, deflate, gzip, zstd, jpeg or jpeg2000
    colour: str = "as_stored"  # or ycbcr; or transformed, where JPEG 2000 itself converts it
    subsampling: tuple[int, int] = (1, 1)
    is_reversible: bool = False  # JPEG 2000's wavelet
    has_predictor: bool = False
