"""Measures how fast slides are read, beside cuCIM if it is given, with the pixels checked.

SOURCE is the slide whose tissue the workloads are made of: CMU-1-Small-Region.svs, of OpenSlide's
test data, for figures that compare with the published ones.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

import workloads
from reading_jobs import JOBS

HERE = Path(__file__).parent
Results = dict[str, dict[str, Any]]


def run(slide: Path, jobs: list[str], **variables: str) -> Results:
    command = [sys.executable, str(HERE / "reading_jobs.py"), str(slide), *jobs]
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{jobs} failed on {slide}:\n{done.stderr[-2000:]}")
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return {row["job"]: row for row in rows}


def run_ours(slide: Path, jobs: list[str]) -> Results:
    """The first read of a process is timed twice: as it compiles the kernels, and once it has."""
    if "first read" not in jobs:
        return run(slide, jobs)
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (run(slide, ["first read"], CUCIM_KERNEL_CACHE=cache) for _ in range(2))
        others = run(slide, [job for job in jobs if job != "first read"], CUCIM_KERNEL_CACHE=cache)
    return {**others, **warm, "first read, compiling": cold["first read"]}


def run_peer(slide: Path, peer: Path) -> Results:
    """cuCIM at its best. Its fast GPU plugin gives wrong pixels in batches of more than 64."""
    path = {"PYTHONPATH": os.pathsep.join([str(peer), os.environ.get("PYTHONPATH", "")])}
    libraries = {str(library.parent) for library in peer.glob("nvidia/**/*.so*")}
    fast = {"ENABLE_CUSLIDE2": "1", "LD_LIBRARY_PATH": os.pathsep.join(sorted(libraries))}
    fast["LD_LIBRARY_PATH"] += os.pathsep + os.environ.get("LD_LIBRARY_PATH", "")
    results = run(slide, ["batch 64", "8192 px square", "one patch"], **path, **fast)
    results |= run(slide, ["CPU, batch 64"], **path)
    alike = {"batch 256": "batch 64", "CPU, batch 64, slide reopened": "CPU, batch 64"}
    return results | {job: results[other] for job, other in alike.items()}


def cell(row: dict[str, Any] | None) -> str:
    if not row:
        return ""
    value = row["value"]
    if isinstance(value, float):
        value = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value} {row['unit']} (error {row['error']})"


def gain(ours: dict[str, Any], theirs: dict[str, Any] | None) -> str:
    if not theirs:
        return ""
    ratio = ours["value"] / theirs["value"]
    return f"{1 / ratio if ours['unit'] == 'ms' else ratio:.1f}x"


@click.command(help=__doc__)
@click.argument(
    "source", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False
)
@click.option("--workload", "names", type=click.Choice(workloads.NAMES), multiple=True)
@click.option("--peer", type=click.Path(exists=True, path_type=Path), help="cuCIM's folder.")
@click.option(
    "--data", type=click.Path(path_type=Path), default=HERE / "data", help="For 2 GB of slides."
)
@click.option("--cpu-only", is_flag=True)
def main(
    source: Path | None, names: tuple[str, ...], peer: Path | None, data: Path, cpu_only: bool
) -> None:
    source = source or workloads.stand_in_source(data)
    jobs = [name for name, (device, _) in JOBS.items() if device == "cpu" or not cpu_only]
    print("| Workload | Job | anyCIM | cuCIM | Gain |\n|---|---|---|---|---|")
    for name in names or ("rgb", "ycc"):
        slide = workloads.build(name, source, data)
        ours, theirs = run_ours(slide, jobs), run_peer(slide, peer) if peer else {}
        for job, row in ours.items():
            other = theirs.get(job)
            print(
                f"| {name} | {job} | {cell(row)} | {cell(other)} | {gain(row, other)} |", flush=True
            )


if __name__ == "__main__":
    main()
