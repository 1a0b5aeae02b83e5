"""Writing files that are never seen half-written."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic_path(path: str | bytes | os.PathLike[str]) -> Iterator[Path]:
    """Give a hidden path beside `path` to write to, and rename it once the block has succeeded.

    A file that is replaced keeps its permissions.
    """
    final = Path(os.path.realpath(os.fsdecode(path)))
    if final.exists() and not final.is_file():
        raise OSError(f"cannot write {final}: not a regular file")
    draft = final.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        replaced = final.stat() if final.exists() else None
        if replaced:  # so that what was private is never open to others
            draft.touch(0o600)
        yield draft
        if replaced:
            with contextlib.suppress(OSError):  # the group may be one that this user is not in
                os.chown(draft, -1, replaced.st_gid)
            with contextlib.suppress(PermissionError):  # some file systems have no permissions
                draft.chmod(stat.S_IMODE(replaced.st_mode))
        draft.replace(final)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(final)
        raise
    finally:
        draft.unlink(missing_ok=True)
