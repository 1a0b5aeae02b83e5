"""The examples in the guide to reading."""

import re
import shutil

import pytest

from support.doubles import run_python
from support.emulator import ROOT

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reading.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("number", "printed"), [(0, r"\[1, 64, 64, 3\] \[\[ +0 256\]\]"), (1, r"^\d{5,}$")]
)
def test_the_example_runs(svs, tmp_path, monkeypatch, number, printed):
    shutil.copy(svs.path, tmp_path / "slide.svs")
    monkeypatch.chdir(tmp_path)
    assert re.search(printed, run_python(EXAMPLES[number]))
