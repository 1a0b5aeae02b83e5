"""``cucim doctor``."""

import json
import platform
import tempfile
from pathlib import Path
from typing import Any

import click

from cucim import _native
from cucim._cli.cupy_trials import try_cupy
from cucim._cli.measure import measure, write_sample_slide
from cucim._cli.options import SLIDE
from cucim._cli.other_readers import compare
from cucim._cli.output import print_table
from cucim._cli.setup_checks import Setup, find_problems
from cucim._text import printable

_REPORT_VERSION = 1
_ROCJPEG_ABSENT = "librocjpeg.so, from"


def _try_decoder(name: str, gpu: int | None, slide: Path) -> dict[str, Any]:
    report: dict[str, Any] = {"name": name, "device": "cpu" if gpu is None else f"cuda:{gpu}"}
    try:
        _native.test_jpeg_decoder(name, gpu)
        result = measure(slide, gpu, name, seconds=0.05)
    except (MemoryError, RuntimeError) as error:
        status = "absent" if _ROCJPEG_ABSENT in str(error) else "failed"
        return {**report, "self_test": status, "error": str(error)}
    return {
        **report,
        "self_test": "passed",
        "patches_per_second": round(result.patches_per_second),
        "largest_error": result.largest_error,
    }


def _jpeg_choice(device: str) -> dict[str, Any]:
    decoder, speeds = _native.automatic_jpeg_choice(int(device.removeprefix("cuda:")))
    return {"device": device, "decoder": decoder, "tiles_per_second": speeds}


def _describe_gpu() -> dict[str, Any]:
    try:
        machine = _native.describe_machine()
    except RuntimeError as error:
        return {"vendor": None, "devices": [], "error": str(error).split(" `cucim doctor`")[0]}
    return {
        "vendor": machine.vendor,
        "devices": machine.device_names,
        "runtime": {"version": machine.runtime_version, "library": machine.runtime_library},
        "compiler": {"version": machine.compiler_version, "library": machine.compiler_library},
    }


def _examine() -> dict[str, Any]:
    gpu = _describe_gpu()
    names = ["rocjpeg", "kernels"] if gpu["vendor"] == "amd" else ["kernels"]
    trials = [(name, ordinal) for ordinal in range(len(gpu["devices"])) for name in names]
    with tempfile.TemporaryDirectory() as folder:
        slide = Path(folder, "sample.tif")
        write_sample_slide(slide)
        decoders = [_try_decoder(*trial, slide) for trial in [*trials, ("cpu", None)]]
    faults = [
        it["error"] for it in decoders if (it["name"], it["self_test"]) == ("rocjpeg", "failed")
    ]
    cupy_errors = try_cupy(has_gpu=bool(gpu["devices"]))
    problems = find_problems(Setup(Path("/"), gpu["vendor"], faults, cupy_errors))
    working = {it["device"] for it in decoders if it["self_test"] == "passed"} - {"cpu"}
    return {
        "report_version": _REPORT_VERSION,
        "anycim": _native.version,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "native_codecs": _native.linked_codec_names(),
        "gpu": gpu,
        "decoders": decoders,
        "jpeg_choices": [_jpeg_choice(device) for device in sorted(working)],
        "cupy": {"trials": [{"name": name, "error": it} for name, it in cupy_errors.items()]},
        "problems": [problem._asdict() for problem in problems],
    }


def _decoder_row(decoder: dict[str, Any]) -> tuple[str, str]:
    is_cpu = decoder["device"] == "cpu"
    title = "CPU decoder" if is_cpu else f"{decoder['name']} on {decoder['device']}"
    if decoder["self_test"] != "passed":
        return title, f"{decoder['self_test']}: {decoder['error']}"
    outcome = f"self-test passed; {decoder['patches_per_second']:,} patches a second"
    if not is_cpu:
        outcome += f"; pixel values differ from the CPU's by at most {decoder['largest_error']}"
    return title, outcome


def _print_report(report: dict[str, Any]) -> None:
    gpu = report["gpu"]
    rows = {
        "anyCIM": f"{report['anycim']} on Python {report['python']}, {report['platform']}",
        "native codecs": ", ".join(report["native_codecs"]),
    }
    if gpu["vendor"]:
        for part in ("runtime", "compiler"):
            rows[part] = f"{gpu[part]['version']}, {gpu[part]['library']}"
        rows |= {f"cuda:{ordinal}": name for ordinal, name in enumerate(gpu["devices"])}
    else:
        rows["GPU"] = gpu["error"]
    for decoder in report["decoders"]:
        title, outcome = _decoder_row(decoder)
        rows[title] = outcome
    for choice in report["jpeg_choices"]:
        speeds = ", ".join(f"{name} {it:,}" for name, it in choice["tiles_per_second"].items())
        basis = f"; tiles a second when first timed: {speeds}" if speeds else ""
        rows[f"JPEG on {choice['device']}"] = f"goes first to {choice['decoder']}{basis}"
    for trial in report["cupy"]["trials"]:
        rows[f"CuPy, {trial['name']}"] = f"failed: {trial['error']}" if trial["error"] else "passed"
    if not report["cupy"]["trials"]:
        rows["CuPy"] = "not installed; only image processing on the GPU needs it"
    print_table(rows)
    for problem in report["problems"]:
        click.echo(
            f"\nProblem: {printable(problem['cause'])}\n   Cure: {printable(problem['cure'])}"
        )
    if not report["problems"]:
        click.echo("\nNone of the known set-up mistakes was found.")


def _print_comparison(report: dict[str, Any]) -> None:
    reader, size, mpp = report["reader"], report["size"], report["mpp"]
    rows = {
        "slide": report["slide"],
        "size": "{} x {}; {} has {} x {}".format(*size["ours"], reader, *size["theirs"]),
        "mpp": f"{mpp['ours'] or 'unknown'}; {reader} has {mpp['theirs'] or 'none'}",
    }
    for it in report["levels"]:
        rows[f"level {it['level']}"] = (
            f"values differ by at most {it['largest_difference']:g} on "
            f"{' and '.join(report['devices'])}; patches that are not blank: {it['patches']}"
        )
    print_table(rows)
    if report["differences"]:
        click.echo(f"\nWe differ from {reader} in: {', '.join(report['differences'])}.")
    else:
        click.echo(f"\nWe agree with {reader}.")


@click.command()
@click.argument("slide", type=SLIDE, required=False)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def doctor(slide: str | None, as_json: bool) -> None:
    """Check the GPUs, the decoders and CuPy for set-up mistakes.

    With a SLIDE, compare its size, pixel size and pixels with another installed reader's instead,
    and exit with 1 if they differ. That reader is pylibCZIrw for CZI, slideio for VSI, and
    otherwise OpenSlide.
    """
    if slide:
        devices = ["cpu", "cuda"] if _describe_gpu()["devices"] else ["cpu"]
        report = {"report_version": _REPORT_VERSION, **compare(slide, devices)}
    else:
        report = _examine()
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        (_print_comparison if slide else _print_report)(report)
    if report.get("differences"):
        raise click.exceptions.Exit(1)
