"""Errors that name the file, for parsers of what may hold anything anywhere."""

import contextlib
import struct
import zipfile
import zlib
from collections.abc import Iterator


@contextlib.contextmanager
def blaming(name: str, format: str) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, struct.error) as error:
        raise ValueError(f"{name}: its {format} metadata cannot be used: {error!r}") from error
    except (OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(str(error) if name in str(error) else f"{name}: {error}") from error
