"""The one way in which a folder's network runs, which its first slide finds."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from cucim._jobs.task import Assignment
from cucim.pathology._models.model import Model
from cucim.pathology._models.ways import FLOAT32, Runner, fastest_that_agrees, way_for

_CHOOSING = threading.Lock()


def chosen_runner(
    work: Assignment,
    model: Model,
    precision: str,
    ways: Sequence[str],
    make: Callable[[str], Runner],
    run: Callable[[Runner], Any],
) -> Runner:
    """With a `precision` of "auto", the fastest of `ways` that agrees with float32 on `run`."""
    ready, key = model.loaded.runners, (work.folder, work.gpu, precision)
    with _CHOOSING:
        if key not in ready:
            ready.clear()
            ready[key] = _choose(work, precision, ways, make, run)
        runner: Runner = ready[key]
    return runner


def _choose(
    work: Assignment,
    precision: str,
    ways: Sequence[str],
    make: Callable[[str], Runner],
    run: Callable[[Runner], Any],
) -> Runner:
    if precision != "auto" or work.gpu is None:
        return make(FLOAT32 if precision == "auto" else way_for(precision))
    begun = work.agreed("way", None)
    runner = fastest_that_agrees([begun] if begun else ways, make, run)
    if (agreed := work.agreed("way", runner.way)) != runner.way and not begun:
        return fastest_that_agrees([agreed], make, run)  # another worker was first
    return runner
