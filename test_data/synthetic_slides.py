"""Makes the slides that the tests read. Run it with a folder to write a set of samples there."""

import functools
import io
import struct
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from skimage.data import immunohistochemistry

APERIO = "Aperio Image Library v12.0.5\r\n{size} JPEG/RGB Q=80|AppMag = 20|MPP = 0.499"


@functools.cache
def tissue(height, width):
    """A read-only RGB picture of tissue, mirrored to the size asked for."""
    picture = immunohistochemistry()
    picture = np.pad(picture, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]
    picture.flags.writeable = False
    return picture


def cut_tiles(picture, tile):
    """The tiles of `picture`, row by row; those at the edge are padded. `tile` is (w, h)."""
    width, height = tile
    padding = [(0, -picture.shape[0] % height), (0, -picture.shape[1] % width)]
    padded = np.pad(picture, padding + [(0, 0)] * (picture.ndim - 2), "edge")
    return [
        padded[y : y + height, x : x + width]
        for y in range(0, padded.shape[0], height)
        for x in range(0, padded.shape[1], width)
    ]


def join_tiles(tiles, size):
    """The inverse of `cut_tiles`, for a picture of `size`, which is (w, h)."""
    across = -(-size[0] // tiles[0].shape[1])
    rows = [np.hstack(tiles[i : i + across]) for i in range(0, len(tiles), across)]
    return np.vstack(rows)[: size[1], : size[0]]


def encode_jpeg(pixels, coding="420", quality=80, **pillow_options):
    """`coding` is "rgb", "grey", "444", "422", "420" or "440"."""
    if coding == "440":
        import imagecodecs

        return imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), quality, subsampling="440")
    picture = Image.fromarray(pixels[..., 1] if coding == "grey" else pixels)
    subsampling = {"422": 1, "420": 2}.get(coding, 0)
    stream = io.BytesIO()
    options = {"subsampling": subsampling, "keep_rgb": coding == "rgb", **pillow_options}
    picture.save(stream, "JPEG", quality=quality, **options)
    return stream.getvalue()


def decode_jpeg(stream):
    """What libjpeg-turbo makes of it, as a slide gives it: grey becomes RGBA."""
    picture = Image.open(io.BytesIO(stream))
    return np.asarray(picture.convert("RGBA") if picture.mode == "L" else picture)


def jpeg_segments(stream):
    """The segments in front of the scan, and then all the rest."""
    segments, at = [], 2
    while stream[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(stream[at + 2 : at + 4], "big")
        segments.append(stream[at:end])
        at = end
    return segments, stream[at:]


def split_tables(stream):
    """The shared tables, and a tile that has neither them nor any sign of its colour space."""
    segments, scan = jpeg_segments(stream)
    tables = b"".join(it for it in segments if it[1] in (0xC4, 0xDB))
    frame = b"".join(it for it in segments if it[1] in (0xC0, 0xDD))
    if b"R\x11\x00G" in frame:  # Aperio numbers its components like any others
        frame = frame.replace(b"R\x11\x00G\x11\x00B", b"\x00\x11\x00\x01\x11\x00\x02")
        scan = scan.replace(b"R\x00G\x00B", b"\x00\x00\x01\x00\x02", 1)
    return b"\xff\xd8" + tables + b"\xff\xd9", b"\xff\xd8" + frame + scan


def write_tiff(path, *pages):
    """Write classic TIFF with no checks. A page is (tiles, tags); a tag of None is left out.

    Integers are stored as LONG, bytes as UNDEFINED and text as ASCII.
    """
    out = bytearray(b"II*\0\0\0\0\0")
    link = 4
    for tiles, tags in pages:
        offsets = []
        for tile in tiles:
            offsets.append(len(out))
            out += tile
        places = (324, 325) if 322 in tags else (273, 279)
        tags = {places[0]: offsets, places[1]: [len(tile) for tile in tiles], **tags}
        entries = [_entry(out, *tag) for tag in sorted(tags.items()) if tag[1] is not None]
        out += bytes(len(out) % 2)
        out[link : link + 4] = struct.pack("<I", len(out))
        out += struct.pack("<H", len(entries)) + b"".join(entries)
        link = len(out)
        out += bytes(4)
    Path(path).write_bytes(out)
    return path


def _entry(out, code, value):
    if isinstance(value, str):
        kind, count, stored = 2, len(value.encode()) + 1, value.encode() + b"\0"
    elif isinstance(value, bytes):
        kind, count, stored = 7, len(value), value
    else:
        kind, count, stored = 4, np.size(value), np.asarray(value, "<u4").tobytes()
    if len(stored) > 4:
        out += bytes(len(out) % 2)
        stored, out[len(out) :] = struct.pack("<I", len(out)), stored
    return struct.pack("<HHI4s", code, kind, count, stored)


def image_tags(size, tile, compression=7, photometric=6, samples=3):
    tags = {256: size[0], 257: size[1], 258: [8] * samples, 259: compression, 262: photometric}
    return {**tags, 277: samples, 322: tile[0], 323: tile[1]}


def jpeg_page(picture, tile, coding="420", shared_tables=False, **options):
    """A page for `write_tiff`, and the pixels that it must give."""
    size = picture.shape[1::-1]
    streams = [encode_jpeg(it, coding, **options) for it in cut_tiles(picture, tile)]
    expected = join_tiles([decode_jpeg(stream) for stream in streams], size)
    photometric = {"rgb": 2, "grey": 1}.get(coding, 6)
    tags = image_tags(size, tile, photometric=photometric, samples=1 if coding == "grey" else 3)
    if photometric == 6:
        tags[530] = [1 + (coding[1] == "2"), 1 + (coding[2] == "0")]
    if shared_tables:
        tags[347] = split_tables(streams[0])[0]
        streams = [split_tables(stream)[1] for stream in streams]
    return (streams, tags), expected


def write_svs(path, size=(531, 403), description=APERIO):
    """An Aperio slide of two levels, with side images. Returns the pixels of each, by name."""
    picture = tissue(size[1], size[0])
    pages, expected = [], {}

    def add_level(name, pixels):
        (tiles, tags), expected[name] = jpeg_page(pixels, (112, 112), "rgb", shared_tables=True)
        pages.append((tiles, {**tags, 270: description.format(size="x".join(map(str, size)))}))

    def add_side_image(name, pixels, subfile_type, text):
        tags = image_tags(pixels.shape[1::-1], (0, 0), compression=1, photometric=2)
        del tags[322], tags[323]
        pages.append(([pixels.tobytes()], {**tags, 254: subfile_type, 270: text}))
        expected[name] = pixels

    add_level(0, picture)
    add_side_image("thumbnail", picture[::8, ::8], 0, "Aperio Image Library v12.0.5\nsmall")
    add_level(1, picture[:-3:4, :-3:4])
    add_side_image("label", picture[:30, :40], 1, "Aperio Image Library v12.0.5\nlabel 40x30")
    add_side_image("macro", picture[:20, :90], 9, "Aperio Image Library v12.0.5\nmacro 90x20")
    write_tiff(path, *pages)
    return expected


def write_pyramid(path, picture, steps=(1, 2, 4), **options):
    """A generic pyramid, by tifffile. Returns the pixels that went into each level."""
    levels = [picture[::step, ::step] for step in steps]
    with tifffile.TiffWriter(path) as writer:
        for number, level in enumerate(levels):
            defaults = {"tile": (64, 64), "subfiletype": int(number > 0), "metadata": None}
            writer.write(level, **{**defaults, **options})
    return levels


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    write_svs(folder / "aperio.svs", (4099, 3077))
    for compression in ("jpeg", "jpeg2000", "zlib", "zstd", "lzw", None):
        path = folder / f"pyramid_{compression or 'raw'}.tif"
        write_pyramid(path, tissue(2048, 3072), compression=compression, tile=(256, 256))
    tifffile.imwrite(folder / "strips.tif", tissue(768, 1024), rowsperstrip=16)
    print(*sorted(folder.iterdir()), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
