"""The examples in the guides to reading and writing."""

import re
import shutil

import pytest

from support.doubles import run_python
from support.emulator import ROOT

# For each example, a package that it needs and what it prints.
EXPECTED = {
    "reading.md": [
        ("numpy", r"\[1, 64, 64, 3\] \[\[ +0 256\]\]"),
        ("numpy", r"^\d{5,}$"),
        ("dask", r"\(403, 531\)"),
        ("fsspec", r"\[32, 64, 3\]"),
    ],
    "writing.md": [("numpy", r"\(\(531, 403\), \(266, 202\)\)")],
}
EXAMPLES = [
    pytest.param(code, *expected, id=page)
    for page in EXPECTED
    for code, expected in zip(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL),
        EXPECTED[page],
        strict=True,
    )
]


@pytest.mark.parametrize(("code", "package", "printed"), EXAMPLES)
def test_the_example_runs(svs, tmp_path, monkeypatch, code, package, printed):
    pytest.importorskip(package)
    shutil.copy(svs.path, tmp_path / "slide.svs")
    monkeypatch.chdir(tmp_path)
    assert re.search(printed, run_python(code))
