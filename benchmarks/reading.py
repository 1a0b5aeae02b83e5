"""Measures how fast slides are read, beside cuCIM if it is given, with the pixels checked.

SOURCE is the slide whose tissue the workloads are made of: CMU-1-Small-Region.svs, of OpenSlide's
test data, for figures that compare with the published ones.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import workloads
from reading_jobs import JOBS

HERE = Path(__file__).parent
ROCJPEG_ERROR = 3  # one level in each of Y, Cb and Cr
Results = dict[str, dict[str, Any]]

# The job of cuCIM's that each of ours is compared with.
PEER_JOBS = {job: job for job in ("batch 64", "8192 px square", "one patch", "CPU, batch 64")} | {
    "CPU, batch 64, slide reopened": "CPU, batch 64",
}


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
        only_ours = {"CUCIM_KERNEL_CACHE": cache, "CUDA_CACHE_DISABLE": "1"}  # NVRTC has one too
        cold, warm = (run(slide, ["first read"], **only_ours) for _ in range(2))
        others = run(slide, [job for job in jobs if job != "first read"], CUCIM_KERNEL_CACHE=cache)
    return {**others, **warm, "first read, compiling": cold["first read"]}


def run_peer(slide: Path, jobs: list[str], peer: Path) -> Results:
    """cuCIM at its best. Its fast GPU plugin gives wrong pixels in batches of more than 64."""
    path = {"PYTHONPATH": os.pathsep.join([str(peer), os.environ.get("PYTHONPATH", "")])}
    libraries = {str(library.parent) for library in peer.glob("nvidia/**/*.so*")}
    fast = {"ENABLE_CUSLIDE2": "1", "LD_LIBRARY_PATH": os.pathsep.join(sorted(libraries))}
    fast["LD_LIBRARY_PATH"] += os.pathsep + os.environ.get("LD_LIBRARY_PATH", "")
    results: Results = {}
    for device, variables in ("cuda", path | fast), ("cpu", path):
        wanted = {PEER_JOBS[job] for job in jobs if job in PEER_JOBS and JOBS[job][0] == device}
        results |= run(slide, sorted(wanted), **variables) if wanted else {}
    return {job: results[PEER_JOBS[job]] for job in jobs if job in PEER_JOBS}


def allowed_error(workload: str, job: str) -> int:
    """In levels of 255. JPEG is exact unless rocJPEG, whose inverse DCT is its own, decodes it."""
    may_be_rocjpeg = os.environ.get("CUCIM_JPEG_DECODER") not in ("kernels", "cpu") and bool(
        JOBS[job][0] == "cuda" and Path("/dev/kfd").exists()
    )
    decoding = 1 if workload in ("j2k", "own") else ROCJPEG_ERROR if may_be_rocjpeg else 0
    return decoding + (job == "tile rate with mpp")  # Pillow rounds between its two passes


def draw(rates: dict[str, tuple[float, float]], path: Path) -> None:
    """A pair of bars for each workload: our patches a second, and cuCIM's."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 0.9 + 0.65 * len(rates)), layout="constrained")
    axes = figure.subplots()
    for side, (label, colour) in enumerate([("anyCIM", "#1f6fb2"), ("cuCIM", "#9a9a9a")]):
        places = [row + 0.4 * side - 0.2 for row in range(len(rates))]
        bars = axes.barh(
            places, [it[side] for it in rates.values()], 0.4, color=colour, label=label
        )
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
    axes.set_yticks(range(len(rates)), [workloads.NAMES[name] for name in rates])
    axes.set(
        xticks=[], xmargin=0.12, title="Random 256 px patches a second to the GPU, in batches of 64"
    )
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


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
    "--data", type=click.Path(path_type=Path), default=HERE / "data", help="For 3.5 GB of slides."
)
@click.option("--job", "chosen", type=click.Choice(JOBS), multiple=True)
@click.option("--cpu-only", is_flag=True)
@click.option("--chart", type=click.Path(path_type=Path), help="Draw batch 64 beside the peer.")
def main(
    source: Path | None,
    names: tuple[str, ...],
    peer: Path | None,
    data: Path,
    chosen: tuple[str, ...],
    cpu_only: bool,
    chart: Path | None,
) -> None:
    source = source or workloads.stand_in_source(data)
    if not cpu_only and not find_spec("cupy"):
        click.echo("CuPy is not installed, so only the CPU is measured.", err=True)
        cpu_only = True
    jobs = [job for job in chosen or JOBS if JOBS[job][0] == "cpu" or not cpu_only]
    if chart and not (peer and "batch 64" in jobs):
        raise click.UsageError("--chart needs --peer and the job 'batch 64'")
    rates, wrong = {}, []
    print("| Workload | Job | anyCIM | cuCIM | Gain |\n|---|---|---|---|---|")
    for name in names or ("rgb", "ycc", "dcm", "j2k"):
        slide = workloads.build(name, source, data)
        ours = run_ours(slide, jobs)
        theirs = run_peer(slide, jobs, peer) if peer and slide.suffix == ".svs" else {}
        for job, row in ours.items():
            other = theirs.get(job)
            print(
                f"| {name} | {job} | {cell(row)} | {cell(other)} | {gain(row, other)} |", flush=True
            )
            if row["error"] > allowed_error(name, row["job"]):
                wrong.append(f"{name}, {job}")
        if chart and theirs:
            rates[name] = ours["batch 64"]["value"], theirs["batch 64"]["value"]
            draw(rates, chart)
    if wrong:
        raise click.ClickException(f"anyCIM gave wrong pixels in: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
