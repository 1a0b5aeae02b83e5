"""Seals, which show that an output is ours and still as we wrote it. Nothing else is replaced.

A seal lies inside its output, where other programs pass over it, and survives copying.
"""

import hashlib
import os
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import imagecodecs

_HEADING = b"anyCIM seal 2\n"
_FILE_SEAL = struct.Struct(f"<{len(_HEADING)}sQQ32s")  # where the tiles start and end; a digest
_DICOM_PREAMBLE, _PIECE_BYTES = 128, 8 << 20

BLANK_STORE_SEAL = {"seal_version": 1, "seal": "0" * 64}
_STORE_SEAL = re.compile(rb'(?<="seal": ")[0-9a-f]{64}')
_STORE_ROOTS = ("zarr.json", ".zattrs")


@dataclass
class TileSpan:
    """The part of a file that has its tiles. It is summed as it is written, and not read again."""

    start: int
    stop: int
    checksum: int = 0

    def extend(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            self.stop, self.checksum = self.stop + len(piece), checksum(piece, self.checksum)


def _pieces(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    for at in range(start, end, _PIECE_BYTES):
        yield os.pread(file.fileno(), min(_PIECE_BYTES, end - at), at)


def _seal_of_file(file: IO[bytes], start: int, end: int, tiles: TileSpan) -> bytes:
    """It covers all from `start` to `end`."""
    digest = hashlib.sha256(end.to_bytes(8) + tiles.checksum.to_bytes(4))
    for part in ((start, min(tiles.start, end)), (tiles.stop, end)):
        for piece in _pieces(file, *part):
            digest.update(piece)
    return _FILE_SEAL.pack(_HEADING, tiles.start, tiles.stop, digest.digest())


def seal_tiff(file: IO[bytes], tiles: TileSpan) -> None:
    """At its end."""
    file.write(_seal_of_file(file, 0, file.seek(0, os.SEEK_END), tiles))


def seal_dicom(file: IO[bytes], tiles: TileSpan) -> None:
    """In its preamble."""
    size = file.seek(0, os.SEEK_END)
    os.pwrite(file.fileno(), _seal_of_file(file, _DICOM_PREAMBLE, size, tiles), 0)


def _is_sealed_file(path: Path) -> bool:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        last = size - _FILE_SEAL.size
        for at, covered in [(last, (0, last)), (0, (_DICOM_PREAMBLE, size))] if last > 0 else []:
            stored = os.pread(file.fileno(), _FILE_SEAL.size, at)
            heading, first, end, _ = _FILE_SEAL.unpack(stored)
            if heading == _HEADING:
                tiles = TileSpan(first, first)
                tiles.extend(_pieces(file, first, min(end, size)))
                return stored == _seal_of_file(file, *covered, tiles)
    return False


def checksum(content: bytes, so_far: int = 0) -> int:
    return int(imagecodecs.deflate_crc32(content, so_far))


def files_in(folder: Path) -> list[Path]:
    """At any depth. A link is listed, and not followed."""
    return sorted(it for it in folder.rglob("*") if it.is_symlink() or not it.is_dir())


def _checksum_of(path: Path) -> int:
    found = 0
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            found = checksum(piece, found)
    return found


def _seal_of_store(root: Path, checksums: Mapping[Path, int]) -> bytes:
    """`root` has the store's attributes. Other files are read unless they have `checksums`."""
    digest = hashlib.sha256(_STORE_SEAL.sub(b"", root.read_bytes()))
    for path in (it for it in files_in(root.parent) if it != root):
        found = checksums[path] if path in checksums else _checksum_of(path)
        digest.update(os.fsencode(f"{path.relative_to(root.parent)} {found}\0"))
    return digest.hexdigest().encode()


def _root_of(folder: Path) -> Path | None:
    return next((folder / it for it in _STORE_ROOTS if (folder / it).is_file()), None)


def seal_store(folder: Path, checksums: Mapping[Path, int]) -> None:
    """In place of the `BLANK_STORE_SEAL` among its attributes."""
    root = _root_of(folder)
    assert root
    root.write_bytes(_STORE_SEAL.sub(_seal_of_store(root, checksums), root.read_bytes()))


def holds_only_ours(path: Path) -> bool:
    """Whether nothing would be lost with this file or folder but what we wrote."""
    if not path.is_dir():
        return path.is_file() and (path.stat().st_size == 0 or _is_sealed_file(path))
    files, root = files_in(path), _root_of(path)
    if not all(it.is_file() and not it.is_symlink() for it in files):
        return False
    if not root:
        return all(
            it.parent == path and it.suffix == ".dcm" and _is_sealed_file(it) for it in files
        )
    stored = _STORE_SEAL.search(root.read_bytes())
    return stored is not None and stored[0] == _seal_of_store(root, {})
