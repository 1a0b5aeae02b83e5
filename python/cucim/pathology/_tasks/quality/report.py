"""The cohort's table, and its page."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cucim._jobs.manifest import Row, csv_text
from cucim._text import printable

from .findings import findings_of
from .measures import Measures

FORMAT_VERSION = 1  # of the table

_COLUMNS = "name", "slide", "status", "flags", *Measures._fields, "error", "format_version"
_PAGE = Path(__file__).with_name("page.html")
_FAILURE = 100  # its weight among findings


def page_and_table(rows: Sequence[Row], max_blur: float) -> tuple[str, str]:
    slides = _described(rows)
    table = csv_text([_COLUMNS, *([it.get(name) for name in _COLUMNS] for it in slides)])
    for it in slides:
        it["picture"] = f"pictures/{quote(os.fsencode(it['name']))}.jpg" * (it["status"] == "done")
        it |= {key: printable(it[key]) for key in ("name", "slide", "error") if it.get(key)}
    # With no "<", no text from a file can end the script that holds it.
    data = json.dumps({"max_blur": max_blur, "slides": slides}).replace("<", "\\u003c")
    return _PAGE.read_text("utf-8").replace("{{data}}", data), table


def _described(rows: Sequence[Row]) -> list[dict[str, Any]]:
    slides, measured = [], []
    for name, path, record in rows:
        slide = {"name": name, "slide": path, "status": "pending", "weight": 0}
        slides.append(slide := slide | {"format_version": FORMAT_VERSION})
        if record and record.error:
            slide |= {"status": "failed", "flags": "failed", "error": record.error}
            slide["weight"] = _FAILURE
        elif record:
            measured.append((slide, Measures(**record.details["quality"])))
    for (slide, measures), found in zip(
        measured, findings_of([it for _, it in measured]), strict=True
    ):
        slide |= {
            "status": "done",
            "flags": "; ".join(it.text for it in found),
            **measures._asdict(),
        }
        slide["weight"] = round(sum(it.weight for it in found), 3)
    return slides
