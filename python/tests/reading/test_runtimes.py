"""Both vendors' runtimes, loaded as in production, against the doubles, each in a new process."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import doubles
from support.doubles import run_python

OPENING = """
    import ctypes, os, sys
    import numpy as np
    from cucim import CuImage
    from support.reading import pixels
    slide = CuImage(sys.argv[1])
    def read(device="cuda", x=0, size=(40, 30)):
        return slide.read_region((x, 0), size, device=device)
    def error_of(action):
        try:
            action()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
"""


@pytest.fixture(params=["cuda", "hip"])
def runtime(request):
    return request.param


@pytest.fixture
def run(svs):
    def run(program, runtime, **variables):
        program = OPENING + "".join(f"    {line[8:]}\n" for line in program.splitlines())
        return run_python(program, svs.path, **{**doubles.environment(runtime), **variables})

    return run


def test_each_device_reads_and_says_what_it_is(run, runtime):
    program = """
        for device in ("cuda", "cuda:1"):
            region = read(device)
            assert (pixels(region) == pixels(read("cpu"))).all()
            print(region.device, region.__dlpack_device__())
        print([not error_of(lambda: region.__dlpack__(stream=n)) for n in (-2, -1, 0, 1, 2, 77)])
        print(error_of(lambda: read("cuda:2")))
    """
    kind, streams = {
        "cuda": (2, [False, True, False, True, True, True]),
        "hip": (10, [False, True, True, False, False, True]),
    }[runtime]
    assert run(program, runtime).splitlines() == [
        f"cuda:0 ({kind}, 0)",
        f"cuda:1 ({kind}, 1)",
        str(streams),
        "RuntimeError: there is no device cuda:2; the last is cuda:1",
    ]


def test_the_callers_device_is_used_and_kept(run):
    program = """
        hip = ctypes.CDLL(os.environ["ROCM_HOME"] + "/lib/libamdhip64.so")
        hip.hipSetDevice(1)
        print(read().device, read("cuda:0").device)
        hip.hipGetDevice(ctypes.byref(current := ctypes.c_int()))
        print(current.value)
    """
    assert run(program, "hip") == "cuda:1 cuda:0\n1\n"


def test_memory_is_not_reused_while_the_callers_work_is_queued(run):
    program = """
        hip = ctypes.CDLL(os.environ["ROCM_HOME"] + "/lib/libamdhip64.so")
        region, stream, host = read(), ctypes.c_void_p(), ctypes.c_void_p()
        address, size = region.__cuda_array_interface__["data"][0], ctypes.c_size_t(3600)
        hip.hipSetDevice(0)
        hip.hipStreamCreateWithPriority(ctypes.byref(stream), 1, 0)
        hip.hipHostMalloc(ctypes.byref(host), size, 0)
        assert hip.hipMemcpyDtoHAsync(host, ctypes.c_void_p(address), size, stream) == 0
        del region
        assert address in [read(x=90).__cuda_array_interface__["data"][0] for _ in range(40)]
        hip.hipStreamSynchronize(stream)
        print(ctypes.string_at(host, 3600) == pixels(read("cpu")).tobytes())
    """
    assert run(program, "hip") == "True\n"


def test_running_out_of_gpu_memory_raises_and_the_next_read_works(run, runtime):
    program = """
        os.environ["CUCIM_DOUBLE_MEMORY"] = "100000"
        print(error_of(read).split(":")[0])
        os.environ["CUCIM_DOUBLE_MEMORY"] = "30000000"
        print(error_of(lambda: read(size=(4000, 4000))).split(":")[0])
        print((pixels(read()) == pixels(read("cpu"))).all())
    """
    assert run(program, runtime) == "MemoryError\nMemoryError\nTrue\n"


def test_idle_scratch_memory_is_given_back_before_running_out(run, runtime):
    """The first read leaves 4 MiB or more in its workspace, and the array needs all but 2."""
    program = """
        from cucim import _native
        os.environ["CUCIM_DOUBLE_MEMORY"] = str(34 << 20)
        read()
        print(error_of(lambda: _native.Pixels.allocate((1, 4096, 8192, 1), "|u1", 0)))
        print((pixels(read()) == pixels(read("cpu"))).all())
    """
    assert run(program, runtime) == "None\nTrue\n"


def test_no_handled_failure_stays_behind_as_hips_last_error(run):
    """PyTorch would report it after its own next launch."""
    program = """
        from cucim import _native
        last_error = ctypes.CDLL(os.environ["ROCM_HOME"] + "/lib/libamdhip64.so").hipGetLastError
        os.environ["CUCIM_DOUBLE_MEMORY"] = "30000000"
        print(error_of(lambda: read(size=(4000, 4000))).split(":")[0], last_error())
        print(_native.is_on_gpu(np.zeros(1).ctypes.data), last_error())
    """
    assert run(program, "hip") == "MemoryError 0\nFalse 0\n"


def test_a_child_forked_after_gpu_use_is_told_to_spawn(run, runtime):
    program = """
        region = read()
        if os.fork() == 0:
            del region
            print(error_of(read), read("cpu").shape, flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run(program, runtime).endswith("start workers with the 'spawn' method [30, 40, 3]\n")


@pytest.mark.parametrize(
    ("runtime", "variables", "cure"),
    [
        ("cuda", {"CUCIM_DOUBLE_DEVICES": "0"}, "CUDA_VISIBLE_DEVICES"),
        ("cuda", {"CUCIM_DOUBLE_CAPABILITY": "35"}, "has no code for sm_35; install anycim"),
        ("hip", {"CUCIM_DOUBLE_DEVICES": "0"}, "render group"),
        ("hip", {"CUCIM_DOUBLE_VERSION": "50700000"}, "install ROCm 6 or later"),
    ],
)
def test_no_usable_gpu(run, runtime, variables, cure):
    error = run("        print(error_of(read))", runtime, **variables)
    assert error.startswith("RuntimeError: there is no usable GPU")
    assert cure in error


def test_no_driver_at_all(run):
    if Path("/dev/nvidiactl").exists() or Path("/opt/rocm").exists():
        pytest.skip("this machine has a driver")
    variables = {"CUCIM_GPU_RUNTIME": "", "ROCM_HOME": "", "LD_LIBRARY_PATH": ""}
    error = run("        print(error_of(read))", "hip", **variables)
    assert "libcuda.so.1 is missing; install the driver" in error
    assert "libamdhip64.so is missing; install ROCm" in error


def test_rocm_from_pip_is_found(run, tmp_path):
    shutil.copytree(doubles.folder() / "rocm", tmp_path / "_rocm_sdk_core")
    program = "        print(read().device, '_rocm_sdk_core' in open('/proc/self/maps').read())"
    paths = [tmp_path, Path(doubles.__file__).parents[1], os.environ.get("PYTHONPATH", "")]
    variables = {"ROCM_HOME": "", "PYTHONPATH": os.pathsep.join(map(str, paths))}
    assert run(program, "hip", **variables) == "cuda:0 True\n"


def test_the_kernel_cache(run, tmp_path):
    def entries(runtime="hip", **variables):
        program = "        assert (pixels(read()) == pixels(read('cpu'))).all()"
        run(program, runtime, CUCIM_KERNEL_CACHE=str(tmp_path), **variables)
        return {path: path.stat().st_ino for path in tmp_path.iterdir()}

    first = entries()
    assert entries() == first
    damaged = next(iter(first))
    damaged.write_bytes(damaged.read_bytes()[:-50])
    assert {path for path, inode in entries().items() if inode != first[path]} == {damaged}
    assert len(entries(CUCIM_DOUBLE_VERSION="60300000")) == 2 * len(first)
    assert len(entries("cuda")) == 3 * len(first)


@pytest.mark.parametrize(
    ("capability", "wheel"), [(90, "nvidia/cu13/lib"), (70, "nvidia/cuda_nvrtc/lib")]
)
def test_the_real_nvrtc_compiles_through_our_loader(run, tmp_path, capability, wheel):
    """Before PyTorch is imported, which would load NVRTC's built-in headers for it."""
    if not any(Path(folder, wheel).is_dir() for folder in sys.path):
        pytest.skip(f"needs NVIDIA's wheel with {wheel}")
    program = """
        from cucim import _native
        print(_native.describe_machine().compiler_library, error_of(read), "torch" in sys.modules)
    """
    printed = run(
        program,
        "cuda",
        LD_LIBRARY_PATH=str(doubles.folder() / "driver_alone/lib"),
        CUCIM_DOUBLE_CAPABILITY=str(capability),
        CUCIM_KERNEL_CACHE=str(tmp_path),
        CUDA_CACHE_DISABLE="1",
    )
    assert wheel in printed
    assert printed.endswith("failed to load a kernel: misuse False\n")  # the double runs no CUBIN
    assert b"\x7fELF" in next(tmp_path.iterdir()).read_bytes()


def test_the_real_hip_libraries_have_every_symbol_and_no_device(run):
    """Symbols are bound before the runtime starts, so this error means that none is missing."""
    rocm = os.environ.get("CUCIM_TEST_ROCM")
    if not rocm or Path("/dev/kfd").exists():
        pytest.skip("needs CUCIM_TEST_ROCM, and no AMD GPU")
    launcher = list(Path(rocm).glob("run"))  # see .ci/unpack_rocm7
    variables = {"ROCM_HOME": rocm, "LD_LIBRARY_PATH": "" if launcher else f"{rocm}/lib"}
    error = run("        print(error_of(read))", "hip", launcher=launcher, **variables)
    assert f"{Path(rocm, 'lib').resolve()}/libamdhip64.so" in error
    assert "finds no device" in error
    assert "/dev/kfd" in error
