"""Rewrite the support table in docs/image-functions.md from the code."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import cucim

PAGE = Path(__file__).resolve().parents[1] / "docs" / "image-functions.md"
MARKER = "<!-- Below this line, scripts/support_table.py writes the page. -->\n"


def where(member: object) -> str:
    is_own_class = inspect.isclass(member) and member.__module__.startswith("cucim.skimage")
    if not hasattr(member, "runs_on_gpu") and not is_own_class:
        return "Takes no image"
    return "GPU and CPU" if getattr(member, "runs_on_gpu", True) else "CPU only"


def rows(module: ModuleType) -> Iterator[str]:
    members = {name: getattr(module, name) for name in sorted(module.__all__)}
    groups: dict[str, list[str]] = {}
    for name, member in members.items():
        if callable(member):
            groups.setdefault(where(member), []).append(f"`{name}`")
    for place, names in sorted(groups.items()):
        yield f"| `{module.__name__.removeprefix('cucim.')}` | {place} | {', '.join(names)} |\n"
    for member in members.values():
        if inspect.ismodule(member):
            yield from rows(member)


def current_page() -> str:
    guide, _ = PAGE.read_text("utf-8").split(MARKER)
    header = "\n| Module | Runs on | Names |\n|---|---|---|\n"
    return "".join([guide, MARKER, header, *rows(cucim.skimage), *rows(cucim.core)])


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
