"""Lists of slides, as spreadsheets save them and people type them."""

import pytest

from cucim._jobs.lists import read_list


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.svs", "in/b, é.svs"):
        (tmp_path / name).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return [path.removeprefix(f"{tmp_path}/") for path, *_ in read_list(tmp_path / "list.csv")]

    return read


@pytest.mark.parametrize(
    "text",
    [
        'slide,grade\na.svs,1\n"in/b, é.svs",2\n',
        "\ufeffsep=;\r\nGrade; File Name \r\n1,5;a.svs\r\n;\r\n2,5; in\\b, é.svs \r\n;;\r\n",
        "Cohort 7\t\n\nslide\tpath\n1\ta.svs\n2\tin/b, é.svs",
        "path\ra.svs\rin/b, é.svs\r",
        "a.svs\nin/b, é.svs\n",
        "Fall;Schnitt\n1;a.svs\n2;in/b, é.svs\n",
        '# checked twice\nslide,note\na.svs,"two\nlines"\nslide,note\n"in/b, é.svs"\n',
    ],
)
def test_forms(listed, text):
    assert listed(text) == ["a.svs", "in/b, é.svs"]


def test_other_columns_may_have_any_encoding(listed):
    assert listed("slide,who\na.svs,Zoë\n", "cp1252") == ["a.svs"]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("slide\na.svs", "utf-16", "save it as CSV UTF-8"),
        ("slide,grade\n", "utf-8", "lists no slide"),
        ("slide,grade\na.svs,1\n,2", "utf-8", "line 3"),
        ("old,new\na.svs,b.svs", "utf-8", "which column"),
        ("slide,slide\na.svs,b.svs", "utf-8", "two columns"),
        ('slide,note\na.svs,"open\nb.svs,shut\n', "utf-8", "quote"),
    ],
)
def test_unclear_lists(listed, text, encoding, message):
    with pytest.raises(ValueError, match=message):
        listed(text, encoding)
