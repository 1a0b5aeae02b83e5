"""Compiles the kernels for GPUs that need not be present.

The decode kernels are every file in cpp/kernels. The image-processing kernels are templates, so
they are taken from a log of those that the tests used, which must cover every file.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
DECODE_KERNELS = ROOT / "cpp/kernels"
IMAGING_KERNELS = ROOT / "python/cucim"
NO_SPILLS_ON = "gfx942"


class Program(NamedTuple):
    """Kernels that share a source, and are compiled together because a compiler starts slowly."""

    names: list[str]
    source: str
    options: tuple[str, ...] = ("-std=c++17",)
    is_decoder: bool = False


def with_includes(path: str, included: set[str]) -> str:
    """A file of cpp/kernels as the library hands it to the compiler."""
    if path in included:
        return ""
    included.add(path)
    text = (DECODE_KERNELS / path).read_text().replace("#pragma once", "")
    return re.sub(r'(?m)^#include "(.*)"', lambda it: with_includes(it[1], included), text)


def decode_programs() -> list[Program]:
    prelude = with_includes("prelude.cuh", set())
    return [
        Program([path.stem], prelude + with_includes(str(path), set()), is_decoder=True)
        for path in sorted(DECODE_KERNELS.rglob("*.cu"))
    ]


def imaging_programs(log: Path) -> list[Program]:
    """One instantiation of each kernel template, for each set of files that it was used with."""
    chosen: dict[tuple[str, ...], Program] = {}
    for path in sorted(log.glob("*.json")):
        entry = json.loads(path.read_text())
        files = tuple(re.findall(r'^#line 1 "(.*)"', entry["source"], re.MULTILINE))
        if files[-1].startswith(".."):  # a test's own kernel
            continue
        program = chosen.setdefault(files, Program([], entry["source"], tuple(entry["options"])))
        if template_of(entry["name"]) not in map(template_of, program.names):
            program.names.append(entry["name"])
    listed = {str(path.relative_to(IMAGING_KERNELS)) for path in IMAGING_KERNELS.rglob("*.cu*")}
    if unused := listed - {name for files in chosen for name in files}:
        sys.exit(f"no test used {', '.join(sorted(unused))}")
    return list(chosen.values())


def template_of(name: str) -> str:
    return name.split("<")[0]


def rocm_root() -> Path:
    return Path(os.environ.get("ROCM_HOME") or os.environ.get("ROCM_PATH") or "/opt/rocm")


def rocm_library(name: str) -> ctypes.CDLL:
    root = rocm_root()
    found = sorted(root.glob(f"lib/lib{name}.so*"))
    if not found:
        sys.exit(f"there is no lib{name}.so in {root}/lib; set ROCM_HOME")
    return ctypes.CDLL(str(found[0]))


def nvrtc_library() -> ctypes.CDLL:
    for folder in sys.path:
        for path in sorted(Path(folder).glob("nvidia/*/lib/libnvrtc.so.*")):
            for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
                ctypes.CDLL(str(builtins))  # some wheels cannot find their own
            return ctypes.CDLL(str(path))
    return ctypes.CDLL("libnvrtc.so")


def amd_options(program: Program, target: str) -> list[str]:
    options = [it.replace("--fmad=false", "-ffp-contract=off") for it in program.options]
    options = [it for it in options if it != "--minimal"]
    if program.is_decoder:
        options.append("-ffp-contract=off")
    return [*options, "-O3", f"--offload-arch={target}", "-Rpass-analysis=kernel-resource-usage"]


def run_rtc(program: Program, target: str, output: Path) -> int:
    """Compile in this process with NVRTC or hipRTC, and print the compiler's log."""
    if target.startswith("sm_"):
        library, prefix, code = nvrtc_library(), "nvrtc", "GetCUBIN"
        options = [*program.options, f"--gpu-architecture={target}"]
        if not program.is_decoder:
            options.append("--device-as-default-execution-space")  # as CuPy does
    else:
        library, prefix, code = rocm_library("hiprtc"), "hiprtc", "GetCode"
        options = amd_options(program, target)
    handle = ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        library[f"{prefix}{what}Size"](handle, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        library[prefix + what](handle, content)
        return content.raw

    source = program.source.encode()
    library[prefix + "CreateProgram"](ctypes.byref(handle), source, b"kernel.cu", 0, None, None)
    for name in program.names:
        library[prefix + "AddNameExpression"](handle, name.encode())
    arguments = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = library[prefix + "CompileProgram"](handle, len(options), arguments)
    print(fetch("GetProgramLog").decode(), file=sys.stderr)
    if status == 0:
        output.write_bytes(fetch(code))
    return int(status != 0)


def clang_command(program: Program, target: str, output: Path, llvm: Path) -> list[str]:
    """For an architecture that is newer than the hipRTC at hand: clang, with hipRTC's header."""
    builtins = rocm_library("hiprtc-builtins")
    size = ctypes.c_uint32.in_dll(builtins, "__hipRTC_header_size").value
    header = (ctypes.c_char * size).in_dll(builtins, "__hipRTC_header").raw.rstrip(b"\0")
    addresses = ", ".join(f"(void*)&{name}" for name in program.names)
    keeper = f"\n__attribute__((used)) __device__ void* kept[] = {{{addresses}}};"
    source = output.with_suffix(".hip")
    source.write_bytes(header + (program.source + keeper).encode())
    wave_size = 64 if target.startswith("gfx9") else 32
    flags = (
        "-x hip --offload-device-only --no-gpu-bundle-output -nogpuinc -Wno-everything"
        f" -D__HIPCC_RTC__ -D__AMDGCN_WAVEFRONT_SIZE={wave_size}"
    )
    libraries = f"--rocm-device-lib-path={llvm}/lib/amdgcn/bitcode"
    options = [*flags.split(), libraries, *amd_options(program, target)]
    return [f"{llvm}/bin/clang", *options, str(source), "-o", str(output)]


def check(program: Program, target: str, output: Path, clang: dict[str, Path]) -> str:
    """What is wrong, or nothing. Each compile has a process, because hipRTC can crash."""
    if target in clang:
        command = clang_command(program, target, output, clang[target])
    else:
        command = [sys.executable, __file__, "--one", target, str(output)]
        if target.startswith("gfx") and (launcher := rocm_root() / "run").exists():
            command.insert(0, str(launcher))  # see .ci/unpack_rocm7
    done = subprocess.run(command, input=json.dumps(program), capture_output=True, text=True)
    if done.returncode:
        return f"{', '.join(program.names)} does not compile for {target}:\n{done.stderr[-3000:]}"
    if target == NO_SPILLS_ON and program.is_decoder:
        spills = re.findall(r"(?:GPRs Spill|ScratchSize \[bytes/lane\]): (\d+)", done.stderr)
        if set(spills) != {"0"}:
            return f"{', '.join(program.names)} spills registers on {target}:\n{done.stderr}"
    return ""


def main() -> int:
    if sys.argv[1:2] == ["--one"]:
        return run_rtc(Program(*json.load(sys.stdin)), sys.argv[2], Path(sys.argv[3]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--amd", default="", metavar="gfx90a;gfx942", help="compiled by hipRTC")
    parser.add_argument("--nvidia", default="", metavar="sm_90", help="compiled by NVRTC")
    parser.add_argument("--clang", nargs=2, metavar=("TARGET", "LLVM"), help="one more, by clang")
    parser.add_argument("--log", type=Path, help="the folder that CUCIM_TEST_KERNEL_LOG named")
    parser.add_argument("--output", type=Path, help="a folder to keep the code objects in")
    arguments = parser.parse_args()
    clang = {arguments.clang[0]: Path(arguments.clang[1])} if arguments.clang else {}
    targets = [*re.findall(r"[^;, ]+", f"{arguments.amd} {arguments.nvidia}"), *clang]
    programs = decode_programs() + (imaging_programs(arguments.log) if arguments.log else [])

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        folder = arguments.output or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        jobs = [
            pool.submit(
                check, it, target, folder / f"{n}-{template_of(it.names[0])}-{target}.co", clang
            )
            for n, it in enumerate(programs)
            for target in targets
        ]
        faults = [fault for job in jobs if (fault := job.result())]
    print(*faults, sep="\n")
    count = sum(len(program.names) for program in programs)
    print(f"{count} kernels for {', '.join(targets)}: {len(faults)} faults")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
