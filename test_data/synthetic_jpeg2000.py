"""Makes JPEG 2000 streams, and slides of them."""

import io
import struct

import numpy as np
from PIL import Image

from synthetic_slides import image_tags, write_tiff

SIZ, COD, COC, QCD, QCC, SOT = 0x51, 0x52, 0x53, 0x5C, 0x5D, 0x90


def encode(pixels, **pillow_options):
    """A bare codestream, unless `no_jp2` is false."""
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG2000", **{"no_jp2": True, **pillow_options})
    return stream.getvalue()


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def split(stream):
    """The main header's segments by marker, and the packets, of a stream with one tile part."""
    segments, at = {}, 2
    while SOT not in segments:
        end = at + 2 + int.from_bytes(stream[at + 2 : at + 4], "big")
        segments[stream[at + 1]] = stream[at + 4 : end]
        at = end
    return segments, stream[at + 2 : -2]


def splice(planes, subsampling, options):
    """One stream of components that were encoded apart, each with its own Pillow options.

    `subsampling` is the (x, y) of all but the first. Each component gets a tile part.
    """
    steps = [(1, 1)] + [subsampling] * (len(planes) - 1)
    streams = [
        split(encode(np.ascontiguousarray(plane[::down, ::across]), progression="CPRL", **chosen))
        for plane, (across, down), chosen in zip(planes, steps, options, strict=True)
    ]
    first = streams[0][0]
    size = first[SIZ][:34] + struct.pack(">H", len(planes))
    size += b"".join(bytes([first[SIZ][36], *step]) for step in steps)
    out = b"\xff\x4f" + segment(SIZ, size) + segment(COD, first[COD]) + segment(QCD, first[QCD])
    for number, (own, _) in enumerate(streams[1:], 1):
        out += segment(COC, bytes([number]) + own[COD][:1] + own[COD][5:])
        out += segment(QCC, bytes([number]) + own[QCD])
    for number, (_, packets) in enumerate(streams):
        out += segment(SOT, struct.pack(">HIBB", 0, len(packets) + 14, number, len(streams)))
        out += b"\xff\x93" + packets
    return out + b"\xff\xd9"


def write_slide(path, streams, tile, samples=3, bits=8, compression=33005, signed=False):
    """A row of tiles of size `tile`, which is (w, h)."""
    size = (tile[0] * len(streams), tile[1])
    tags = image_tags(size, tile, compression, 2 if samples >= 3 else 1, samples)
    extras = [0] * (samples - (3 if samples >= 3 else 1)) or None
    kinds = [1 + signed] * samples
    return write_tiff(path, (streams, {**tags, 258: [bits] * samples, 338: extras, 339: kinds}))
