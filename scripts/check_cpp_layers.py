"""Fails if a C++ folder includes one that is built on it, or a kernel another codec's header."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CPP = Path(__file__).resolve().parents[1] / "cpp"
# The folders of cpp/src and cpp/include/cucim. Each may include itself and those before it.
LAYERS = [
    *("support", "io", "tiff", "codec", "slide"),
    *("gpu", "cache", "plan", "decode", "read", "encode"),
]


def includes(root: Path) -> Iterator[tuple[Path, str, str]]:
    """Each file below `root`, its folder there, and the folder of a header that it includes."""
    for path in sorted(it for it in root.glob("*/**/*") if it.is_file()):
        for folder in re.findall(r'(?m)^#include "(?:cucim/)?(\w+)/[^"]*"', path.read_text()):
            yield path, path.relative_to(root).parts[0], folder


def faults() -> Iterator[str]:
    for root in (CPP / "src", CPP / "include/cucim"):
        for path, own, other in includes(root):
            if own not in LAYERS:
                yield f"{path}: the folder {own} has no place among the layers"
            elif other in LAYERS[LAYERS.index(own) + 1 :]:
                yield f"{path}: {own} may not include {other}"
    for path, own, other in includes(CPP / "kernels"):
        if other not in (own, "common"):
            yield f"{path}: {own} may not include {other}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
