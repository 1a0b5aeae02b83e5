"""What the containers share."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from cucim._writing.picture import Picture
from cucim._writing.pyramid import Pyramid

AddTiles = Callable[[int, int, list[bytes]], None]  # the next rows of tiles of a level and a page

_MOST_PIECES_IN_CALL = 1024


def side_pictures(pyramid: Pyramid) -> dict[str, Picture]:
    """They can show a patient's name, so there are none unless they were asked for."""
    named = pyramid.picture.associated if pyramid.settings.keeps_associated else {}
    return {name: describe() for name, describe in named.items()}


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


@contextlib.contextmanager
def atomic_folder(path: Path, is_same_kind: Callable[[Path], bool]) -> Iterator[Path]:
    """Give a hidden folder beside `path` to fill, and rename it once the block has succeeded.

    A folder that is there is replaced only if it is empty or `is_same_kind`.
    """
    final = Path(os.path.realpath(path))
    if final.exists() and not (
        final.is_dir() and (is_same_kind(final) or not any(final.iterdir()))
    ):
        raise FileExistsError(f"{final} is there already, and is no earlier output of this format")
    draft = final.with_name(f".{secrets.token_hex(6)}.partial")
    replaced = draft.with_suffix(".replaced")
    try:
        draft.mkdir(0o700 if final.exists() else 0o777)
        yield draft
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
