"""The guides to image processing say what the code does."""

import re
import runpy
from pathlib import Path

from support.cases import TOLERANCE

SCRIPT = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "support_table.py"))
TEXT = SCRIPT["PAGE"].with_name("image-processing.md").read_text("utf-8")


def test_support_table_is_current():
    assert SCRIPT["current_page"]() == SCRIPT["PAGE"].read_text("utf-8"), (
        "run scripts/support_table.py"
    )


def test_examples_run():
    examples = re.findall(
        r"```python\n(.*?)```",
        TEXT + SCRIPT["PAGE"].with_name("segmentation.md").read_text("utf-8"),
        re.DOTALL,
    )
    assert examples
    for example in examples:
        exec(example, {})


def test_tolerances_are_those_of_the_tests():
    names, values = re.search(r"\| (float16.*) \|\n.*\n\| (.*) \|", TEXT).groups()
    assert dict(zip(names.split(" | "), map(float, values.split(" | ")), strict=True)) == TOLERANCE
