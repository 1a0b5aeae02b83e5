"""For the API reference: an image function's page in scikit-image's manual, and its differences.

The differences are written once, in the tables of the guides, whose first column names functions.
"""

import functools
import importlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
MANUAL = "https://scikit-image.org/docs/0.26.x/api"
TABLES = (  # the guide, the heading above the table, and what to call its rows here
    ("image-differences.md", "Differences from scikit-image on the GPU", "Unlike scikit-image"),
    ("image-differences.md", "Differences from cuCIM", "Unlike cuCIM"),
    ("image-differences.md", "Ties", "Ties"),
)
_WARPS = "resize rescale rotate swirl warp warp_polar pyramid_*"
GROUPS = {  # the functions that the words of a first column stand for
    "Grey morphology": "erosion dilation opening closing *_tophat",
    "`rank`": "rank.*",
    "those built on them": _WARPS,
    "Orders 2 to 5": _WARPS,
    "`clip=None`": "resize rescale swirl warp warp_polar",
    "Ridge filters": "frangi hessian meijering sato",
    "Morphological snakes": "morphological_*",
    "Other metrics": "mean_squared_error normalized_* peak_signal_* structural_similarity",
    "Thresholds from a histogram": "threshold_[ioty]* threshold_minimum threshold_multiotsu",
    "Transform classes": "*Transform",
    "Stain matrices": "",
    "`block_params`": "distance_transform_edt filters.median reconstruction convex_hull_*",
    "`watershed_line`": "watershed",
}


@functools.cache
def _rows() -> list[tuple[list[str], str]]:
    """The patterns of names that each row is about, and its text."""
    rows = []
    for guide, heading, title in TABLES:
        section = re.split(rf"^#+ {heading}\n", (DOCS / guide).read_text("utf-8"), flags=re.M)[1]
        table = re.findall(r"^\| (.*?) \| (.*) \|$", section.split("\n#")[0], re.M)
        for subject, text in table[1:]:
            groups = [names for words, names in GROUPS.items() if words in subject]
            patterns = re.findall(r"`([\w.*]+)`", subject) + " ".join(groups).split()
            if not patterns:
                raise SystemExit(f"{guide}: add the functions of {subject!r} to GROUPS")
            only_names = re.fullmatch(r"(`[\w.*]+`(, )?)+", subject) and not groups
            about = title if only_names else f"{title} ({subject})"
            text = re.sub(r"\]\((?=[\w-]+\.md)", "](../", text)
            rows.append((patterns, f"- **{about}.** {text}."))
    return rows


def image_notes(module: str, name: str) -> Iterator[str]:
    """Paragraphs for a member of a module of `cucim.skimage` or `cucim.core`."""
    if not module.startswith(("cucim.skimage", "cucim.core")):
        return
    theirs = module.removeprefix("cucim.")
    if module.startswith("cucim.skimage") and hasattr(importlib.import_module(theirs), name):
        theirs = "skimage.util" if theirs == "skimage" else theirs
        yield f"[scikit-image's manual]({MANUAL}/{theirs}.html#{theirs}.{name}) has the arguments."
    # A rank filter may share its bare name with another function.
    names = [f"{module.rpartition('.')[2]}.{name}", *([] if module.endswith(".rank") else [name])]
    if notes := [
        text
        for patterns, text in _rows()
        if any(fnmatchcase(one, pattern) for one in names for pattern in patterns)
    ]:
        yield "\n".join(notes)
