import pkgutil
from pathlib import Path

import pytest

NAMES = Path(__file__).with_name("clara_api.txt").read_text().splitlines()[1:]


@pytest.mark.parametrize("name", NAMES)
def test_every_name_of_cucims_reader_is_there(name):
    assert callable(pkgutil.resolve_name(name))
