"""MRXS, BIF, CZI and VSI files, built from their public descriptions."""

import itertools
import struct
import zlib

import imagecodecs
import numpy as np

from synthetic_slides import encode_jpeg, jpeg_page, tissue, write_tiff

ENCODERS = {
    "JPEG": lambda it: encode_jpeg(np.ascontiguousarray(it)),
    "PNG": lambda it: imagecodecs.png_encode(np.ascontiguousarray(it)),
    "BMP24": lambda it: imagecodecs.bmp_encode(np.ascontiguousarray(it)),
}


def halved(pixels):
    pixels = np.pad(pixels, [(0, len(pixels) % 2), (0, pixels.shape[1] % 2), (0, 0)], "edge")
    total = sum(pixels[y::2, x::2].astype("f4") for y, x in np.ndindex(2, 2))
    return (total / 4).astype(pixels.dtype)


class _Index:
    """MRXS's: two tables of lists, each of which runs through linked pages."""

    def __init__(self, heading, level_count, record_count):
        self.tables = [len(heading) + 8, len(heading) + 8 + 4 * level_count]
        self.content = bytearray(heading + struct.pack("<2i", *self.tables))
        self.content += bytes(4 * (level_count + record_count))

    def add(self, table, number, rows):
        link = self.tables[table] + 4 * number
        for page in [[], *(rows[n : n + 7] for n in range(0, len(rows), 7))]:
            struct.pack_into("<i", self.content, link, len(self.content))
            link = len(self.content) + 4
            self.content += struct.pack("<2i", len(page), 0) + np.array(page, "<i4").tobytes()


def write_mrxs(
    path,
    size=(40, 28),
    photos=(3, 2),
    divisions=2,
    overlap=6,
    levels=3,
    positions="plain",
    format="JPEG",
    fill=0xFFFFFF,
    blank=(),
    seed=0,
    stored=None,
):
    """`positions` is "plain", "deflated" or None. `blank` has the numbers of photos not taken."""
    (width, height), (across, down) = size, np.multiply(photos, divisions).tolist()
    stored = tissue(down * height, across * width) if stored is None else stored
    data, lists = [bytearray(9), bytearray(9)], []

    def keep(content):
        file = data[number := len(content) % 2]
        file += content
        return len(file) - len(content), len(content), number

    def is_taken(column, row):
        return row // divisions * photos[0] + column // divisions not in blank

    for joined in (2**n for n in range(levels)):
        lists.append([])
        for row, column in itertools.product(range(0, down, joined), range(0, across, joined)):
            rows, columns = (
                range(row, min(row + joined, down)),
                range(column, min(column + joined, across)),
            )
            if any(itertools.starmap(is_taken, itertools.product(columns, rows))):
                image = stored[row // joined * height :, column // joined * width :][
                    :height, :width
                ]
                image = np.pad(
                    image, [(0, height - len(image)), (0, width - image.shape[1]), (0, 0)], "edge"
                )
                lists[-1].append((row * across + column, *keep(ENCODERS[format](image))))
        stored = halved(stored)

    records = np.zeros(photos[::-1], [("flag", "u1"), ("at", "<i4", 2)])
    records["flag"] = 1
    records["at"] = np.indices(photos).T * (np.multiply(size, divisions) - int(overlap))
    records["at"] += np.random.default_rng(seed).integers(-4, 5, records["at"].shape, "i4")
    records.ravel()[list(blank)] = 0, (0, 0)
    others = {"Scan data layer": ("ScanDataLayer_SlideBarcode", encode_jpeg(tissue(16, 24)))}
    if positions == "plain":
        others["VIMSLIDE_POSITION_BUFFER"] = "default", records.tobytes()
    elif positions:
        others["StitchingIntensityLayer"] = (
            "StitchingIntensityLevel",
            zlib.compress(records.tobytes()),
        )
    index = _Index(b"01.02" + b"A" * 32, levels, len(others))
    for number, rows in enumerate(lists):
        index.add(0, number, rows)
    for number, (_, content) in enumerate(others.values()):
        index.add(1, number, [(0, 0, *keep(content))])

    layers = {"INDEXFILE": "Index.dat", "HIER_COUNT": 1, "NONHIER_COUNT": len(others)}
    layers |= {"HIER_0_NAME": "Slide zoom level", "HIER_0_COUNT": levels}
    sections = {
        "GENERAL": {
            "SLIDE_VERSION": "01.02",
            "SLIDE_ID": "A" * 32,
            "IMAGENUMBER_X": across,
            "IMAGENUMBER_Y": down,
            "OBJECTIVE_MAGNIFICATION": 20,
            "CameraImageDivisionsPerSide": divisions,
        },
        "HIERARCHICAL": layers,
        "DATAFILE": {"FILE_COUNT": 2, "FILE_0": "Data0000.dat", "FILE_1": "Data0001.dat"},
        "OTHER": {"BARCODE_IMAGE_TYPE": "JPEG"},
    }
    for n in range(levels):
        layers |= {f"HIER_0_VAL_{n}": f"ZoomLevel_{n}", f"HIER_0_VAL_{n}_SECTION": f"LEVEL_{n}"}
        sections[f"LEVEL_{n}"] = {
            **{f"OVERLAP_{it}": overlap / 2**n for it in "XY"},
            **{f"MICROMETER_PER_PIXEL_{it}": 0.25 * 2**n for it in "XY"},
            "IMAGE_FORMAT": format,
            "IMAGE_FILL_COLOR_BGR": fill,
            "DIGITIZER_WIDTH": width,
            "DIGITIZER_HEIGHT": height,
            "IMAGE_CONCAT_FACTOR": min(n, 1),
        }
    for n, (name, (value, _)) in enumerate(others.items()):
        own = {"NAME": name, "COUNT": 1, "VAL_0": value, "VAL_0_SECTION": "OTHER"}
        layers |= {f"NONHIER_{n}_{key}": it for key, it in own.items()}
    lines = (
        line
        for name, keys in sections.items()
        for line in (f"[{name}]", *(f"{a} = {b}" for a, b in keys.items()))
    )
    (folder := path.with_suffix("")).mkdir(exist_ok=True)
    (folder / "Slidedat.ini").write_text("\r\n".join(lines) + "\r\n", "utf-8-sig")
    (folder / "Index.dat").write_bytes(index.content)
    for number, content in enumerate(data):
        (folder / f"Data000{number}.dat").write_bytes(content)
    path.write_bytes(encode_jpeg(tissue(8, 8)))
    return path


def write_bif(
    path,
    scene,
    overlaps,
    tile=64,
    direction="RIGHT",
    stated=None,
    levels=3,
    are_levels_joined=False,
):
    """Tiles cut from `scene`. `overlaps` has (x, y) with the tiles before, by row and column."""
    down, across, _ = overlaps.shape
    moved = np.dstack([overlaps[..., 0].cumsum(1), overlaps[..., 1].cumsum(0)])
    places = np.indices((across, down)).T * tile - moved
    stored = np.vstack(
        [np.hstack([scene[y : y + tile, x : x + tile] for x, y in row]) for row in places]
    )

    def number(column, row):
        from_bottom = down - 1 - row
        return from_bottom * across + (across - column if from_bottom % 2 else column + 1)

    joints = ""
    for row, column in np.ndindex(down, across):
        x, y = (overlaps if stated is None else stated)[row, column]
        here, left = number(column, row), number(column - 1, row)
        found = [(direction, *(left, here)[:: 1 if direction == "RIGHT" else -1], x, 0)] * (
            column > 0
        )
        found += [("UP", here, number(column, row - 1), 0, y)] * (row > 0)
        joints += "".join(
            f'<TileJointInfo FlagJoined="1" Confidence="{90 + row % 9}" Direction="{way}" '
            f'Tile1="{a}" Tile2="{b}" OverlapX="{x}" OverlapY="{y}"/>'
            for way, a, b, x, y in found
        )
    stitching = (
        f'<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" NumRows="{down}" '
        f'NumCols="{across}" Width="{tile}" Height="{tile}" Pos-X="0" Pos-Y="0">{joints}'
        "</ImageInfo></SlideStitchInfo>"
        '<AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    pages = [jpeg_page(tissue(16, 8), (tile, tile))[0], jpeg_page(stored, (tile, tile))[0]]
    smaller = scene[: len(stored), : stored.shape[1]] if are_levels_joined else stored
    for _ in range(1, levels):
        pages.append(jpeg_page(smaller := halved(smaller), (tile, tile))[0])
    for n, (_, tags) in enumerate(pages[1:]):
        tags[270] = f"level={n} mag={40 / 2**n:g} quality=80"
    pages[0][1].update({270: "Label Image", 700: b'<iScan Magnification="40" ScanRes="0.25"/>'})
    pages[1][1][700] = stitching.encode()
    return write_tiff(path, *pages)


def _jpeg_xr(pixels):
    """Zeiss names the format of bytes BGR. That is the order in memory, and not in the stream."""
    return imagecodecs.jpegxr_encode(pixels, 1).replace(b"\x8d\xc9\x0d", b"\x8d\xc9\x0c", 1)


def _czi_stream(pixels, compression):
    if compression in (1, 4):
        pixels = np.ascontiguousarray(pixels.squeeze())
        return imagecodecs.jpeg8_encode(pixels, 90) if compression == 1 else _jpeg_xr(pixels)
    stored = pixels[..., ::-1].tobytes()
    if compression == 6 and pixels.dtype == np.uint16:
        return b"\3\1\1" + imagecodecs.zstd_encode(stored[::2] + stored[1::2])
    return b"\1" * (compression == 6) + imagecodecs.zstd_encode(stored) if compression else stored


def czi_bytes(images, xml="<ImageDocument><Metadata/></ImageDocument>", label=None):
    """Each image has `pixels`, and may have a `compression`, a `scale`, and a start on any axis."""
    content, entries = bytearray(544), []

    def segment(name, body):
        padding = -len(body) % 32
        content.extend(
            struct.pack("<16sqq", name, len(body) + padding, len(body)) + body + bytes(padding)
        )
        return len(content) - padding - len(body) - 32

    for image in images:
        pixels, scale, compression = (
            image["pixels"],
            image.get("scale", 1),
            image.get("compression", 0),
        )
        axes = {it: (n, 1, 1) for it, n in ({"C": 0} | image).items() if len(it) == 1}
        axes |= {
            it: (image.get(it, 0), n * scale, n) for it, n in zip("YX", pixels.shape, strict=False)
        }
        type = {"uint8": 0, "uint16": 1, "float32": 2}[pixels.dtype.name] + 3 * (
            pixels.shape[2] == 3
        )
        entry = struct.pack(
            "<2siqiiB5xi", b"DV", type, len(content), 0, compression, 2 * (scale > 1), len(axes)
        )
        entry += b"".join(
            struct.pack("<4siifi", it.encode(), a, b, 0, c) for it, (a, b, c) in axes.items()
        )
        stream = _czi_stream(pixels, compression)
        segment(
            b"ZISRAWSUBBLOCK",
            (struct.pack("<iiq", 4, 0, len(stream)) + entry).ljust(256, b"\0") + b"<a/>" + stream,
        )
        entries.append(entry)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    metadata, attachments = (
        segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml.encode()),
        0,
    )
    if label is not None:
        inner = czi_bytes([{"pixels": label}])
        entry = struct.pack("<2s10xq20x8s80s", b"A1", len(content), b"CZI", b"Label")
        segment(b"ZISRAWATTACH", struct.pack("<i12x128s112x", len(inner), entry) + inner)
        attachments = segment(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + entry)
    struct.pack_into(
        "<16sqqi44xiqqiq",
        content,
        0,
        b"ZISRAWFILE",
        512,
        512,
        1,
        0,
        directory,
        metadata,
        0,
        attachments,
    )
    return bytes(content)


def _vsi_fields(fields):
    """Each is a tag, perhaps with an index, and its bytes or a list of fields."""
    content = b""
    for number, (tag, value) in enumerate(fields, 1):
        tag, *index = np.ravel(tag).tolist()
        is_list = isinstance(value, list)
        body = struct.pack(f"<{len(index)}i", *index) + (_vsi_fields(value) if is_list else value)
        following = (24 + len(content) + 16 + len(body)) * (number < len(fields))
        flags = len(index) << 27 | (1 << 28 if is_list else 5)
        content += struct.pack("<IiII", flags, tag, following, len(body) - 4 * len(index)) + body
    return struct.pack("<4s4xqI4x", b"\x18\0IS", 24, len(fields)) + content


def _ets_bytes(pixels, tile, compression, origin, levels):
    """`pixels` is (Z, C, Y, X, samples). Level 0 lacks the second tile of its first row."""
    encode = {
        0: lambda it: it[..., ::-1].tobytes(),
        2: lambda it: imagecodecs.jpeg8_encode(it, 90),
        3: lambda it: imagecodecs.jpeg2k_encode(it, 0, codecformat="j2k"),
    }[compression]
    content, entries = bytearray(300), b""
    for z, c in np.ndindex(pixels.shape[:2]):
        plane = np.pad(pixels[z, c], [(-origin[1], 0), (-origin[0], 0), (0, 0)])
        for level in range(levels):
            for row, column in np.ndindex(-(-len(plane) // tile), -(-plane.shape[1] // tile)):
                part = plane[row * tile :, column * tile :][:tile, :tile]
                stream = encode(
                    np.pad(part, [(0, tile - len(part)), (0, tile - part.shape[1]), (0, 0)])
                )
                if (row, column, level) != (0, 1, 0):
                    entries += struct.pack(
                        "<4x5iQI4x", column, row, z, c, level, len(content), len(stream)
                    )
                    content += stream
            plane = halved(plane)
    struct.pack_into("<4s8xIQ8xQI", content, 0, b"SIS", 5, 64, len(content), len(entries) // 40)
    header = (
        b"ETS",
        2 * pixels.itemsize,
        pixels.shape[-1],
        compression,
        tile,
        tile,
        1,
        b"\xff" * 6,
        1,
        1,
    )
    struct.pack_into("<4s4xII4xI4xIII68x40sii", content, 64, *header)
    return content + entries


def write_vsi(path, stacks, tile=32, compression=0, origin=(0, 0), levels=2):
    """`stacks` maps names to pixels of (Z, C, Y, X, samples). Channels are called after dyes."""

    def integers(*values):
        return struct.pack(f"<{len(values)}i", *values)

    def text(value):
        return value.encode("utf-16-le")

    described = []
    for number, (name, pixels) in enumerate(stacks.items(), 10001):
        (folder := path.with_name(f"_{path.stem}_") / f"stack{number}").mkdir(
            parents=True, exist_ok=True
        )
        (folder / "frame_t.ets").write_bytes(_ets_bytes(pixels, tile, compression, origin, levels))
        tiles = [
            (2053, integers(0, 0, *pixels.shape[3:1:-1])),
            (2410, integers(*origin)),
            (20005, b"\1"),
        ]
        properties = [
            (2030, text(name)),
            (2019, struct.pack("<2d", 0.3, 0.3)),
            (2020, text("10^-6m^1")),
        ]
        channels = [
            ((2008, n), [(2023, integers(4)), (2419, text(f"Dye {n}"))])
            for n in range(pixels.shape[1])
        ]
        fields = [((2002, 0), [(2018, tiles)]), (2005, properties)]
        fields += [((2007, 0), [((2008, 0), [(2023, integers(1))])]), ((2007, 1), channels)]
        described.append(((2001, number), fields))
    tree = _vsi_fields([((2000, 0), described)])
    # As a TIFF file, it has a preview of one pixel.
    preview = b"".join(struct.pack("<HHII", tag, 4, 1, 1) for tag in (256, 257, 273, 279))
    path.write_bytes(
        struct.pack("<4sI", b"II*", 8 + len(tree)) + tree + b"\4\0" + preview + bytes(4)
    )
    return path
