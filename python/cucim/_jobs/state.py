"""Reading a job's folder, of any version."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from . import migration
from .names import Names, file_name
from .records import FORMAT_VERSION, Record, record_path


class State(NamedTuple):
    parameters: dict[str, Any]
    names: Names
    version: int


def read_state(path: Path) -> State:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"its version is above {FORMAT_VERSION}; it needs a later anyCIM")
        state = State(dict(stored["parameters"]), dict(stored["names"]), stored["format_version"])
        if not all(name == file_name(name) for name in state.names.values()):
            raise ValueError("one of its names is no simple file name")
    except KeyError as error:
        cause = f"it has no {error}, so it is damaged or needs a later anyCIM"
        raise ValueError(f"{path} cannot be used: {cause}") from None
    except (RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be used: {error}") from None
    return state


def read_record(folder: Path, name: str) -> Record | None:
    """None if there is none that can be read."""
    try:
        stored = json.loads(record_path(folder, name).read_bytes())
        if stored["format_version"] == 1:
            stored = migration.record_of_version_1(stored)
        return Record.from_json(stored)
    except (AttributeError, FileNotFoundError, KeyError, TypeError, ValueError):
        return None
