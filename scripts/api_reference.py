"""Writes docs/api from the docstrings; or, with --check, fails if those pages are out of date."""

import argparse
import enum
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from api_image_notes import image_notes

import cucim

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "api"
NOTICE = "<!-- scripts/api_reference.py writes this page from the docstrings. -->"
PACKAGES = ("clara", "openslide", "pathology", "skimage", "core", "time")
WIDTH = 100
# The first has its own --help, and the others only repeat other modules.
LEFT_OUT = ("cucim.clara.cli", "cucim.core.operations.expose", "cucim.openslide.lowlevel")


class Spelled(str):
    def __repr__(self) -> str:
        return self


def spelled(default: Any) -> Any:
    """A default whose text is the same on every machine."""
    if callable(default):
        return Spelled(default.__name__)
    if " at 0x" in repr(default):
        sys.exit(f"the default {default!r} needs a repr that says what it means")
    return default


def call_text(name: str, function: Any) -> str:
    parameters = [
        it.replace(
            annotation=it.empty, default=it.empty if it.default is it.empty else spelled(it.default)
        )
        for it in inspect.signature(function).parameters.values()
        if it.name != "self"
    ]
    lines = [f"    {name}"]
    for part in re.split(r"(?<=,)(?= [\w*]+(?:=|,|\)$))", str(inspect.Signature(parameters))):
        if len(lines[-1] + part) > WIDTH:
            lines.append(" " * 7)
        lines[-1] += part
    return "\n".join(lines)


def prose(member: Any) -> str:
    """The docstring in Markdown: NumPy's sections become bold titles, and their entries a list."""
    if not (text := inspect.getdoc(member)):
        sys.exit(f"{member} has no docstring")
    opening, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            opening += f"**{title}**\n\n{textwrap.indent(body, ' ' * 4)}"
            continue
        body = re.sub(r"^(\S.*)\n {4}", r"- `\1`: ", body, flags=re.MULTILINE)
        opening += f"**{title}**\n\n{body}"
    return opening.replace("``", "`")


def is_ours(member: Any) -> bool:
    is_wrapped = not getattr(member, "runs_on_gpu", True)
    return not is_wrapped and member.__module__.startswith("cucim")


def describe_class(name: str, member: type) -> Iterator[str]:
    if issubclass(member, enum.Enum):
        yield f"{prose(member)} Its members: {', '.join(f'`{it.name}`' for it in member)}."
        return
    if issubclass(member, Exception):
        yield prose(member)
        return
    yield call_text(name, member)
    yield prose(member)
    inherited = {it for base in member.__mro__ if not is_ours(base) for it in vars(base)}
    own = set(dir(member)) - inherited
    attributes = {it: inspect.getattr_static(member, it) for it in sorted(own) if it[0] != "_"}
    if rows := [
        f"| `{it}` | {' '.join(prose(value).split())} |"
        for it, value in attributes.items()
        if isinstance(value, property)
    ]:
        yield "\n".join(["| Property | |", "|---|---|", *rows])
    for it, value in attributes.items():
        if inspect.isfunction(value) or isinstance(value, staticmethod | classmethod):
            method = getattr(member, it)
            yield from (f"#### {name}.{it}", call_text(it, method), prose(method))


def describe_module(module: ModuleType) -> Iterator[str]:
    members = {name: getattr(module, name) for name in dir(module) if is_public(module, name)}
    inner = [it for it in members.values() if inspect.ismodule(it)]
    members = {name: it for name, it in members.items() if not inspect.ismodule(it)}
    ours = {name: it for name, it in members.items() if callable(it) and is_ours(it)}
    yield from (f"## {module.__name__}", prose(module))
    if others := [f"`{name}`" for name in members if name not in ours]:
        model = "OpenSlide" if module.__name__ == "cucim.openslide" else "scikit-image"
        yield f"As in {model}, whose manual describes them: {', '.join(others)}."
    for name, member in ours.items():
        yield f"### {name}"
        if inspect.isclass(member):
            yield from describe_class(name, member)
        else:
            yield from (call_text(name, member), prose(member))
        yield from image_notes(module.__name__, name)
    for it in inner:
        if it.__name__ not in LEFT_OUT:
            yield from describe_module(it)


def is_public(module: ModuleType, name: str) -> bool:
    """A package's stub lists its names, even those that `import *` leaves out."""
    stub = Path(module.__file__ or "").with_suffix(".pyi")
    return f'"{name}"' in stub.read_text("utf-8") if stub.exists() else name in module.__all__


def pages() -> dict[str, str]:
    parts = {"README.md": ["# API reference", NOTICE, "Only the names on these pages are public."]}
    rows = ["| Package | |", "|---|---|"]
    for name in PACKAGES:
        package = getattr(cucim, name)
        parts[f"{name}.md"] = [f"# API of cucim.{name}", NOTICE, *describe_module(package)]
        rows.append(f"| [`cucim.{name}`]({name}.md) | {prose(package).splitlines()[0]} |")
    parts["README.md"] += [
        "\n".join(rows),
        "`cucim` itself has `CuImage`, `cli` (see `cucim --help`), `__version__`, `__git_commit__`"
        " and this function:",
        call_text("is_available", cucim.is_available),
        prose(cucim.is_available),
    ]
    return {name: "\n\n".join(page) + "\n" for name, page in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check = parser.parse_args().check
    for name, text in pages().items():
        path = FOLDER / name
        if not is_check:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"docs/api/{name} is out of date: run scripts/api_reference.py")


if __name__ == "__main__":
    main()
