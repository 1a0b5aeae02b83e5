"""No password or signature of a URL is shown or stored."""

import pickle
import traceback

import pytest
from click.testing import CliRunner

from cucim import CuImage
from cucim._slides.stores.urls import without_secrets
from cucim.clara import write_pyramid
from cucim.clara._image import address_of
from cucim.clara.cli import main
from cucim.openslide import OpenSlide
from support.web import serving
from synthetic_slides import tissue

A = "https://host/a.svs"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            f"{A}?X-Amz-Date=1&versionId=3HL4kqtJlcpX&X-Amz-Signature=ab",
            f"{A}?versionId=3HL4kqtJlcpX",
        ),
        (f"{A}?AWSAccessKeyId=A&Signature=b%3D&Expires=1", A),
        (f"{A}?generation=1700000000000&X-Goog-Credential=a", f"{A}?generation=1700000000000"),
        (f"{A}?sp=r&st=2025-01-01T00:00:00Z&se=2026&spr=https&sv=2022&sr=b&sig=a%2B", A),
        (f"{A}?Policy=a~&Signature=b&Key-Pair-Id=K", A),
        (f"{A}?id=7&access_token=a&api_key=b&case=12", f"{A}?id=7&case=12"),
        (f"{A}?key=slides/patient-1.svs&password=a", f"{A}?key=slides/patient-1.svs"),
        (f"{A}?abcdef==", A),
        (f"{A}#token=a", A),
        ("https://me:p@ss@host/a.svs", A),
        ("https://token@host/a.svs", A),
        ("s3://KEY:se/cret@bucket/a.svs", "s3://bucket/a.svs"),
        ("https://host/my slide.svs?sig=a", "https://host/my slide.svs"),
        (f"zip://b.svs::simplecache::{A}?sig=a", f"zip://b.svs::simplecache::{A}"),
        (f"zip://b?.svs::{A}?sig=a", f"zip://b?.svs::{A}"),
        (
            f"cannot open {A}?sig=a: 403, url='{A}?token=b'; why?",
            f"cannot open {A}: 403, url='{A}'; why?",
        ),
        (f"{A}?url=http%3A%2F%2Fb%2Fc%3Fsig%3Da", f"{A}?url=http%3A%2F%2Fb%2Fc"),
        *(
            (it, it)
            for it in [
                "abfs://container@account.net/a.svs",
                "s3://bucket/what?.svs",
                "s3://bucket/slide#2.svs",
                "http://[::1]:80/me@here.svs",
                "http://host:80/me@here.svs",
                "folder/a?sig=1.svs",
            ]
        ),
    ],
)
def test_secrets_go_and_names_stay(text, expected):
    assert without_secrets(text) == expected
    assert without_secrets(expected) == expected


def test_a_value_that_may_be_either_is_hidden_but_still_tells_objects_apart():
    first, second = (without_secrets(f"{A}?t=0123456789{it}") for it in "ab")
    assert first != second
    assert "0123456789" not in first
    assert without_secrets(first) == first


@pytest.mark.parametrize("name", ["a.tif", "a.ome.zarr"])
@pytest.mark.parametrize("chain", ["", "blockcache::"])
def test_a_slide_shows_no_secret(tmp_path, name, chain):
    pytest.importorskip("aiohttp")
    write_pyramid(tmp_path / name, tissue(512, 512), compression=None, tile_size=240)
    with serving(tmp_path) as server:
        root, query = chain + server.root.replace("//", "//me:SECRET@"), "?sig=SECRET"
        with pytest.raises(ValueError, match="cannot open") as missing:
            CuImage(f"{root}/no-{name}{query}")
        shown = traceback.format_exception(missing.value)
        if not chain:
            slide = pickle.loads(pickle.dumps(CuImage(url := f"{root}/{name}{query}")))
            shown += [slide, slide.metadata, address_of(slide), slide.read_region(size=(1, 1))]
            shown.append(OpenSlide(url))
            shown.append(CliRunner().invoke(main, ["info", url]).output)
            server.fault = lambda start: "sign-in"
            with pytest.raises(RuntimeError, match="cannot read") as failed:
                slide.read_region()
            shown += traceback.format_exception(failed.value)
    assert "SECRET" not in repr(shown)
