"""Writing files that are never seen half-written."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic_path(path: str | bytes | os.PathLike[str]) -> Iterator[Path]:
    """Give a hidden path beside `path` to write to, and rename it once the block has succeeded."""
    final = Path(os.path.realpath(os.fsdecode(path)))
    if final.exists() and not final.is_file():
        raise OSError(f"cannot write {final}: not a regular file")
    draft = final.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield draft
        draft.replace(final)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(final)
        raise
    finally:
        draft.unlink(missing_ok=True)
