"""Checks that the compilers fuse no product with a sum where a result depends on it.

usage: check_unfused.py TARGET...

Each such piece of arithmetic must compile to the same instructions with fusing allowed as with
fusing forbidden. An ordinary product and sum must not, or the comparison would prove nothing.
"""

import sys
import tempfile
from pathlib import Path

from compile_kernels import IMAGING_KERNELS, Program, check
from elftools.elf.elffile import ELFFile

from cucim._gpu import kernel_files

PROBE = "template <class F> __global__ void probe(F* x) { x[0] = %s; }"
FUSIBLE = "_gpu/include/common.cuh", "x[1] * x[2] + x[3]"
UNFUSIBLE = [
    (
        "skimage/filters/local_thresholds.cu",
        "reinterpret_cast<LocalThreshold<F, F>*>(x)->variance({{x[8], x[9]}}, x[10])",
    ),
    ("_gpu/warp.cu", "reinterpret_cast<Homography<F>*>(x)->dot(0, x[20], x[21])"),
]
WHOLE_KERNELS = [
    ("_gpu/include/correlate.cuh", "correlate_taps<float, double, float, 2, JustTheSum>")
]


def instructions(program: Program, target: str) -> bytes:
    with tempfile.NamedTemporaryFile() as output:
        if fault := check(program, target, Path(output.name), {}):
            sys.exit(fault)
        sections = ELFFile(output).iter_sections()
        return b"".join(part.data() for part in sections if part.name.startswith(".text"))


def is_fused(file: str, kernel: str, target: str, appended: str = "") -> bool:
    program = Program([kernel], kernel_files.text(IMAGING_KERNELS / file) + appended)
    forbidden = program._replace(options=(*program.options, "--fmad=false"))
    return instructions(program, target) != instructions(forbidden, target)


def faults_on(target: str) -> list[str]:
    faults = [f"{name} is fused" for file, name in WHOLE_KERNELS if is_fused(file, name, target)]
    for real in "float", "double":
        for file, expression in FUSIBLE, *UNFUSIBLE:
            fused = is_fused(file, f"probe<{real}>", target, PROBE % expression)
            if fused != ((file, expression) == FUSIBLE):
                faults.append(f"{expression} is {'' if fused else 'not '}fused in {real}")
    return [f"on {target}, {fault}" for fault in faults]


if __name__ == "__main__":
    found = [fault for target in sys.argv[1:] for fault in faults_on(target)]
    print(*found, f"fusing on {', '.join(sys.argv[1:])}: {len(found)} faults", sep="\n")
    sys.exit(bool(found))
