"""What the containers share."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from cucim._files import atomic_path
from cucim._warnings import warn
from cucim._writing.picture import Picture
from cucim._writing.pyramid import Pyramid
from cucim._writing.seals import files_in, holds_only_ours

AddTiles = Callable[[int, int, list[bytes]], None]  # the next rows of tiles of a level and a page

_MOST_PIECES_IN_CALL = 1024


def side_pictures(pyramid: Pyramid) -> dict[str, Picture]:
    """They can show a patient's name, so there are none unless they were asked for."""
    named = pyramid.picture.associated if pyramid.settings.keeps_associated else {}
    return {name: describe() for name, describe in named.items()}


def note_of(picture: Picture, has_channel_fields: bool) -> dict[str, Any]:
    """What the formats have no fields for. `formats.own_note` reads it."""
    note: dict[str, Any] = {
        "kind": picture.kind.value,
        "is_kind_certain": None if picture.is_kind_certain else False,
        "magnification": picture.magnification,
        "orientation": picture.orientation if picture.orientation != 1 else None,
        "label_notes": dict(picture.label_notes) or None,
    }
    if not has_channel_fields:
        note["channel_names"] = list(picture.channel_names)
        if any(picture.channel_colours):
            note["channel_colours"] = [it and bytes(it).hex() for it in picture.channel_colours]
    return {key: value for key, value in note.items() if value is not None}


def warn_of_orientation(picture: Picture, format: str) -> None:
    if picture.orientation != 1:
        warn(f"{format} has no field for TIFF's Orientation, so only anyCIM will see it there")


def append(file: IO[bytes], pieces: Sequence[bytes]) -> int:
    """Write at the end of an unbuffered file, with no copy. Returns where the first piece went."""
    start = file.seek(0, os.SEEK_END)
    for first in range(0, len(pieces), _MOST_PIECES_IN_CALL):
        some = pieces[first : first + _MOST_PIECES_IN_CALL]
        written = os.writev(file.fileno(), some)
        while written < sum(map(len, some)):  # the next call then says what is wrong
            written += os.write(file.fileno(), b"".join(some)[written:])
    # This starts the disk on them, so that the last fsync has little to wait for.
    os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
    return start


def _state_of(path: Path) -> list[tuple[Path, int, int]]:
    files = files_in(path) if path.is_dir() else [path] if path.exists() else []
    return [(it, (status := it.lstat()).st_size, status.st_mtime_ns) for it in files]


def _checked_for_replacing(path: Path, is_folder: bool) -> Callable[[], None]:
    """Raises unless all at `path` is ours. What it returns checks that nothing has come since."""
    state = _state_of(path)
    if path.exists() and not (path.is_dir() == is_folder and holds_only_ours(path)):
        raise FileExistsError(
            f"{path} is there already, and is no earlier output of anyCIM in this format, or has "
            "been changed or added to since; remove it, or choose another output"
        )

    def check_again() -> None:
        if _state_of(path) != state:
            raise FileExistsError(f"another program has written to {path} meanwhile, so it is kept")

    return check_again


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """`atomic_path`, which replaces only an earlier output."""
    check_again = _checked_for_replacing(path, is_folder=False)
    with atomic_path(path) as draft:
        yield draft
        check_again()


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Give a hidden folder beside `path` to fill, and rename it once the block has succeeded."""
    final = Path(os.path.realpath(path))
    check_again = _checked_for_replacing(final, is_folder=True)
    draft = final.with_name(f".{secrets.token_hex(6)}.partial")
    replaced = draft.with_suffix(".replaced")
    try:
        draft.mkdir(0o700 if final.exists() else 0o777)
        yield draft
        check_again()
        if final.exists():
            draft.chmod(stat.S_IMODE(final.stat().st_mode))
            final.rename(replaced)
        draft.rename(final)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(final)
        raise
    finally:
        if replaced.exists() and not final.exists():
            replaced.rename(final)
        for left_over in (draft, replaced):
            shutil.rmtree(left_over, ignore_errors=True)
