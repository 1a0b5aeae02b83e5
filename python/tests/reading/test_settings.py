"""The settings file, the profiler and the timing helper."""

import pytest

import cucim
from cucim import CuImage
from support import doubles

REPORT = """
    import sys, warnings
    from cucim import CuImage
    warnings.simplefilter("ignore", RuntimeWarning)
    try:
        cache = CuImage.cache()
        mebibytes = cache.memory_capacity >> 20
        print(cache.type.name, mebibytes, cache.record(), CuImage.is_trace_enabled)
    except ValueError as error:
        print(error)
"""
CLEAN = (
    '{"cache": {"type": "per_process", "memory_capacity": 64, "record_stat": true}, "plugin": {}}'
)


def report(tmp_path, text, **variables):
    (tmp_path / "settings.json").write_text(text)
    return doubles.run_python(
        REPORT, CUCIM_CONFIG_PATH=str(tmp_path / "settings.json"), **variables
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        '\ufeff// mine\r\n{"Cache": {"TYPE": "Per_Process", /* MiB */ "memory_capacity": 64.0,\r\n'
        '"record_stat": true,},}',
    ],
)
def test_the_file_as_users_save_it(tmp_path, text):
    harmless = {"ENABLE_CUSLIDE2": "1", "CUCIM_PLUGINS": "any"}
    assert report(tmp_path, text, **harmless) == "PerProcess 64 True False\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"cache": ', "Unexpected end"),
        ('{"cache": {"memory_capacity": "a lot"}}', "memory_capacity must be a whole number"),
        ('{"cache": []}', "must be an object"),
        ('{"version": 2}', "later anyCIM"),
        ("[" * 5000, "recursion"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_used(tmp_path, text, cause):
    error = report(tmp_path, text)
    assert "settings.json cannot be used" in error
    assert cause in error


def test_the_file_is_found_here_before_at_home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.cucim.json").write_text('{"profiler": {"trace": true}}')
    monkeypatch.chdir(tmp_path)
    assert doubles.run_python(REPORT, HOME=str(tmp_path / "home")) == "NoCache 0 False True\n"
    (tmp_path / ".cucim.json").write_text(CLEAN)
    assert (
        doubles.run_python(REPORT, HOME=str(tmp_path / "home"), CUCIM_TRACE="1")
        == "PerProcess 64 True True\n"
    )


def test_ranges_are_marked_while_tracing_is_on(svs):
    program = """
        import sys
        from cucim import CuImage
        slide = CuImage(sys.argv[1])
        for is_on in (False, True, False):
            assert CuImage.profiler(trace=is_on).config == {"trace": is_on}
            assert slide.is_trace_enabled is CuImage.profiler().trace() is is_on
            slide.read_region(size=(4, 4), device="cuda")
    """
    marks = doubles.run_python(program, svs.path, **doubles.environment("hip")).splitlines()
    steps = ["next batch", "plan", "read tiles", "finish tiles"]
    assert [mark for mark in marks if mark != "pop"] == [f"push cucim: {step}" for step in steps]
    assert marks.count("pop") == len(steps)


def test_the_profiler_takes_only_booleans():
    with pytest.raises(ValueError, match="true or false"):
        CuImage.profiler().trace(1)


def test_repeat():
    calls = []
    timed = cucim.time.repeat(calls.append, (1,), n_repeat=5, n_warmup=2)
    assert (len(calls), timed.cpu_times.shape) == (7, (5,))
    assert str(timed).startswith("append: CPU: ")
