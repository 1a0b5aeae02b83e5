"""Reads kernel files: their text with its includes, and the constants that Python needs too.

A kernel says `#include "name.cuh"`, and that is looked for beside it and then in `include/`. The
compilers get one text, so that CuPy's cache of compiled code sees a change in any header.
"""

import functools
import itertools
import os
import re
from pathlib import Path

_PACKAGE = Path(__file__).absolute().parents[1]
_HEADERS = _PACKAGE / "_gpu" / "include"
_IN_EVERY_KERNEL = _HEADERS / "prelude.cuh", _HEADERS / "common.cuh"

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_INTEGERS = re.compile(r"^constexpr int (.+?);", re.MULTILINE)
_LITERAL = re.compile(r"(\w+) = (\d+)(?:,|$)")
_ENUM = re.compile(r"^ *enum (?:class )?(\w+)[^{]*\{([^}]*)", re.MULTILINE)


def find(name: str, beside: Path) -> Path:
    """The kernel file that the file `beside` means by `name`."""
    for folder in beside.absolute().parent, _HEADERS:
        if (path := Path(os.path.normpath(folder / name))).is_file():
            return path
    raise FileNotFoundError(f"{name} is neither beside {beside} nor in {_HEADERS}")


def text(path: Path) -> str:
    """What is compiled for a kernel file. Errors in it name the file and line that they are in."""
    return "".join(
        f'#line 1 "{os.path.relpath(part, _PACKAGE)}"\n{_INCLUDE.sub("", _read(part))}'
        for part in _parts(path)
    )


def constant(path: Path, name: str) -> int:
    """A `constexpr int` that is given as a number, or an `Enum::member`, as the file sees it."""
    for part in _parts(path):
        if name in _constants(part):
            return _constants(part)[name]
    raise LookupError(f"neither {path} nor a file that it includes gives {name} a number")


@functools.cache
def _read(path: Path) -> str:
    return path.read_text("utf-8")


@functools.cache
def _parts(path: Path) -> tuple[Path, ...]:
    """The files that make up the text: each once, and after those that it includes."""
    included = (find(name, path) for name in _INCLUDE.findall(_read(path)))
    earlier = (part for header in included for part in _parts(header))
    return tuple(dict.fromkeys((*_IN_EVERY_KERNEL, *earlier, path)))


@functools.cache
def _constants(path: Path) -> dict[str, int]:
    declarations = _INTEGERS.findall(_read(path))
    found = {name: int(value) for line in declarations for name, value in _LITERAL.findall(line)}
    for enum, members in _ENUM.findall(_read(path)):
        counted = itertools.takewhile(str.isidentifier, map(str.strip, members.split(",")))
        found.update((f"{enum}::{member}", value) for value, member in enumerate(counted))
    return found
