"""OME-Zarr, against what zarr wrote."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest

from cucim import CuImage
from cucim.clara import write_pyramid
from support.reading import assert_reads_as, counting, pixels
from support.web import serving
from support.zarr_stores import set_attributes, write_ome_zarr
from synthetic_slides import tissue

zarr = pytest.importorskip("zarr")
numcodecs = pytest.importorskip("numcodecs")
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

STACK = np.random.default_rng(0).integers(0, 4000, (2, 3, 4, 40, 70), np.uint16)  # T, C, Z
CHANNELS = STACK[0, :, 0]
EXPECTED = CHANNELS.transpose(1, 2, 0)
codecs = zarr.codecs


@pytest.mark.parametrize("version", [2, 3])
def test_axes_scales_and_names(tmp_path, device, version):
    omero = {
        "omero": {"channels": [{"label": it, "color": "00FF00"} for it in ("DAPI", "CD3", "CK")]}
    }
    write_ome_zarr(tmp_path, STACK, "tczyx", version, attributes=omero, chunks=(2, 2, 3, 16, 32))
    slide = CuImage(tmp_path)
    assert (slide.dims, slide.shape, slide.typestr) == ("TZYXC", [2, 4, 40, 70, 3], "<u2")
    assert (slide.mpp, slide.spacing("Z"), slide.channel_names) == (0.5, [2], ["DAPI", "CD3", "CK"])
    assert slide.resolutions["level_downsamples"] == (1, 2)
    assert_reads_as(slide, EXPECTED, device, windows=2)
    for t, z in ((1, 3), (0, 2)):
        got = slide.read_region(level=1, T=t, Z=z, channels=["CK", "CD3"], device=device)
        np.testing.assert_array_equal(pixels(got), STACK[t, [2, 1], z, ::2, ::2].transpose(1, 2, 0))


OURS = [
    *(
        (2, {"compressors": it})
        for it in (None, numcodecs.Blosc("lz4", shuffle=1), numcodecs.Zlib())
    ),
    *((2, {"compressors": it}) for it in (numcodecs.GZip(), numcodecs.LZ4(), numcodecs.Zstd())),
    (2, {"chunk_key_encoding": {"name": "v2", "separator": "/"}}),
    (3, {"compressors": codecs.BloscCodec(cname="zstd", shuffle="bitshuffle")}),
    (3, {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()], "chunks": (3, 16, 32)}),
    (3, {"compressors": None, "serializer": codecs.BytesCodec(endian="big")}),
    (3, {"chunk_key_encoding": {"name": "default", "separator": "."}}),
    (3, {"shards": (2, 32, 64)}),
    (3, {"shards": {"shape": (1, 32, 32), "index_location": "start"}}),
]
ZARRS = [
    (
        2,
        {
            "compressors": numcodecs.BZ2(),
            "filters": [numcodecs.Delta("<u2")],
            "chunks": (2, 16, 32),
        },
    ),
    (2, {"order": "F"}),
    (3, {"filters": [codecs.TransposeCodec(order=(2, 0, 1))], "shards": (2, 32, 64)}),
]


@pytest.mark.parametrize(("version", "options"), OURS + ZARRS)
def test_codecs_with_missing_chunks(tmp_path, device, monkeypatch, version, options):
    data = CHANNELS.copy()
    data[:, 16:32, :32] = data[1, :32, :64] = 258  # zarr leaves out chunks of the fill value
    write_ome_zarr(tmp_path, data, "cyx", version, fill_value=258, **options)
    if (version, options) in OURS:
        monkeypatch.setattr(zarr, "open_array", None)
    assert_reads_as(CuImage(tmp_path), data.transpose(1, 2, 0), device, windows=2)


@pytest.mark.parametrize(
    ("dtype", "fill"), [("u1", 255), (">i2", -1), ("f4", np.nan), ("u8", 7), ("?", False)]
)
@pytest.mark.parametrize("version", [2, 3])
def test_types_and_fill_values(tmp_path, version, dtype, fill):
    data = CHANNELS[0].astype(dtype)
    data[:16] = fill
    write_ome_zarr(tmp_path, data, "yx", version, fill_value=fill)
    np.testing.assert_array_equal(
        np.asarray(CuImage(tmp_path).read_region(channels=0))[..., 0], data
    )


@pytest.mark.parametrize(
    ("axes", "chunks"), [("yxc", (16, 32, 3)), ("yxc", (16, 32, 2)), ("xcy", (9, 2, 7))]
)
def test_axes_in_other_orders(tmp_path, axes, chunks):
    write_ome_zarr(
        tmp_path, tissue(40, 70).transpose(["yxc".index(it) for it in axes]), axes, chunks=chunks
    )
    assert CuImage(tmp_path).channel_names == ["C0", "C1", "C2"]
    assert_reads_as(CuImage(tmp_path), tissue(40, 70), "cpu", windows=2)


def test_a_level_with_fewer_focal_planes(tmp_path):
    write_ome_zarr(tmp_path, STACK[0, 0], "zyx", 2)
    zarr.create_array(
        tmp_path / "1", data=STACK[0, 0, ::2, ::2, ::2], zarr_format=2, overwrite=True
    )
    got = CuImage(tmp_path).read_region(level=1, Z=3)
    np.testing.assert_array_equal(np.asarray(got)[..., 0], STACK[0, 0, 2, ::2, ::2])


def zipped(store, kind, top=""):
    with zipfile.ZipFile(path := store.with_name(f"{kind}{len(top)}.zip"), "w", kind) as archive:
        for file in store.rglob("*"):
            archive.write(file, f"{top}{file.relative_to(store)}")
    return path


@pytest.mark.parametrize(("version", "options"), [(2, {}), (3, {"shards": (2, 32, 64)}), ZARRS[1]])
def test_zip_files_and_urls(tmp_path, device, version, options):
    data = CHANNELS.copy()
    data[:2, :32, :64] = 258
    store = write_ome_zarr(tmp_path / "a.ome.zarr", data, "cyx", version, fill_value=258, **options)
    shutil.copytree(store, tmp_path / "unnamed")
    archives = zipped(store, zipfile.ZIP_STORED), zipped(store, zipfile.ZIP_DEFLATED, "a.zarr/")
    with serving(tmp_path) as server:
        urls = [
            f"{server.root}/{it}" for it in ("a.ome.zarr", "a.ome.zarr/?key=1", "unnamed", "00.zip")
        ]
        for where in (*archives, *urls, f"zip://::{archives[0]}"):
            slide = pickle.loads(pickle.dumps(CuImage(where)))
            assert_reads_as(slide, data.transpose(1, 2, 0), device, windows=1)


@pytest.mark.parametrize("options", [{}, {"shards": (2, 32, 64)}])
def test_a_missing_chunk_of_a_zip_file_under_older_fsspec(tmp_path, monkeypatch, options):
    """Its `_open` goes straight to `zipfile`, which raises KeyError."""
    zip_system = pytest.importorskip("fsspec.implementations.zip").ZipFileSystem
    monkeypatch.setattr(zip_system, "_open", lambda self, path, **_: self.zip.open(path))
    data = CHANNELS.copy()
    data[:2, :32, :64] = 258
    store = write_ome_zarr(tmp_path / "a.ome.zarr", data, "cyx", 3, fill_value=258, **options)
    slide = CuImage(f"zip://::{zipped(store, zipfile.ZIP_STORED)}")
    assert_reads_as(slide, data.transpose(1, 2, 0), "cpu", windows=1)


def test_a_failing_server_is_no_missing_chunk(tmp_path):
    write_ome_zarr(tmp_path / "a.zarr", CHANNELS, "cyx")
    with serving(tmp_path) as server:
        slide = CuImage(f"{server.root}/a.zarr")
        for fault in ("failed", "sign-in"):
            server.fault = lambda start, fault=fault: fault
            with pytest.raises(RuntimeError, match="cannot read 0/c/"):
                slide.read_region()


@pytest.mark.parametrize("version", [2, 3])
def test_the_series_of_bioformats2raw_and_label_images(tmp_path, version):
    set_attributes(tmp_path, version, {"bioformats2raw.layout": 3})
    for number, (name, side) in enumerate((("", 20), ("big", 40), ("macro image", 9))):
        write_ome_zarr(tmp_path / str(number), CHANNELS[:, :side], "cyx", version, name=name)
    set_attributes(tmp_path / "1/labels", version, {"labels": ["cells"]})
    write_ome_zarr(tmp_path / "1/labels/cells", CHANNELS[0].astype("i4"), "yx", version)
    (tmp_path / "OME").mkdir()
    objective = '<Instrument><Objective NominalMagnification="20"/></Instrument>'
    (tmp_path / "OME/METADATA.ome.xml").write_text(
        f'<OME>{objective}<Image Name="small"/><Image/></OME>'
    )
    with pytest.warns(UserWarning, match="only number 1"):
        slide = CuImage(tmp_path)
    assert (slide.series, slide.magnification) == (["small", "big", "1/labels/cells"], 20)
    assert slide.associated_image("macro").shape == [9, 70, 3]
    np.testing.assert_array_equal(CuImage(tmp_path, series="small").read_region(), EXPECTED[:20])
    for labels in (CuImage(tmp_path, series=2), CuImage(tmp_path / "1/labels/cells")):
        np.testing.assert_array_equal(
            labels.read_region(), EXPECTED[..., :1].astype("i4"), strict=True
        )


def test_the_fields_of_a_plate_are_series(tmp_path):
    set_attributes(tmp_path, 2, {"plate": {"wells": [{"path": "A/1"}, {"path": "B/2"}]}})
    for number, well in enumerate(("A/1", "B/2")):
        set_attributes(tmp_path / well, 2, {"well": {"images": [{"path": "0"}]}})
        write_ome_zarr(tmp_path / well / "0", CHANNELS + number, "cyx", 2)
    np.testing.assert_array_equal(CuImage(tmp_path, series="B/2/0").read_region(), EXPECTED + 1)


def edit(file, change):
    change(content := json.loads(file.read_text()))
    file.write_text(json.dumps(content))


@pytest.mark.parametrize("path", ["../secret/0", "0/../../secret/0", "/etc", "..\\secret", "a::b"])
def test_a_path_cannot_lead_out_of_the_store(tmp_path, path):
    write_ome_zarr(tmp_path / "secret", CHANNELS, "cyx", 2)
    write_ome_zarr(store := tmp_path / "a", CHANNELS, "cyx", 2)
    edit(store / ".zattrs", lambda it: it["multiscales"][0]["datasets"][0].update(path=path))
    with pytest.raises(ValueError, match="leads out of the store"):
        CuImage(store)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"filters": [{"id": "pickle"}]}, "pickle is not supported"),
        ({"chunks": [1, 2**30, 2**30]}, "exceeds the limit"),
        ({"chunks": [1, 0, 9]}, "cannot have the shape"),
        ({"dtype": "<c8"}, "not supported"),
        ({"dimension_separator": "/../"}, "cannot separate"),
        ({"shape": None}, "cannot be used"),
    ],
)
def test_metadata_that_cannot_be_used(tmp_path, change, message):
    write_ome_zarr(tmp_path, CHANNELS, "cyx", 2)
    edit(tmp_path / "0/.zarray", lambda it: it.update(change))
    with pytest.raises(ValueError, match=message):
        CuImage(tmp_path)


@pytest.mark.parametrize("options", [{}, {"shards": (16, 32)}])
@pytest.mark.parametrize(
    "damage", [lambda it: b"", lambda it: it[:-9], lambda it: it[:-5] + b"x" + it[-4:]]
)
def test_a_damaged_chunk_fails_alone(tmp_path, device, options, damage):
    write_ome_zarr(tmp_path, CHANNELS[0], "yx", **options)
    (chunk := tmp_path / "0/c/0/1").write_bytes(damage(chunk.read_bytes()))
    slide = CuImage(tmp_path)
    np.testing.assert_array_equal(
        pixels(slide.read_region(size=(32, 40), device=device)), EXPECTED[:, :32, :1]
    )
    with pytest.raises(RuntimeError, match="level 0, tile 1"):
        slide.read_region(device=device)


def test_chunks_reach_the_gpu_and_dask(tmp_path, monkeypatch):
    monkeypatch.setenv("CUCIM_LOSSLESS_DECODER", "kernels")
    write_ome_zarr(tmp_path, CHANNELS, "cyx", 2, compressors=numcodecs.Blosc("lz4", shuffle=1))
    with counting() as used:
        CuImage(tmp_path).read_region(device="cuda")
    assert used == {"kernels": 27}
    pytest.importorskip("dask")
    np.testing.assert_array_equal(CuImage(tmp_path).to_dask(chunk_size=32).compute(), EXPECTED)


def test_no_output_goes_into_the_store(tmp_path):
    write_ome_zarr(tmp_path, CHANNELS, "cyx")
    with pytest.raises(ValueError, match="a part of it"):
        write_pyramid(tmp_path / "0/c/0/0/0", tmp_path)


@pytest.mark.parametrize(("version", "codec"), [(2, "bz2"), (2, "lzma"), (3, "bz2"), (3, "lzma")])
def test_a_chunk_that_expands_far_beyond_its_pixels(tmp_path, version, codec):
    numcodecs, zarr = pytest.importorskip("numcodecs"), pytest.importorskip("zarr")
    compressor = numcodecs.get_codec({"id": codec})
    named = zarr.registry.get_codec_class(f"numcodecs.{codec}")() if version == 3 else compressor
    pixels = np.arange(512, dtype="u2").reshape(16, 32)
    path = write_ome_zarr(tmp_path, pixels, "yx", version, factors=[1], compressors=named)
    np.testing.assert_array_equal(np.asarray(CuImage(path).read_region())[..., 0], pixels)
    (path / "0" / ("c/0/0" if version == 3 else "0.0")).write_bytes(
        compressor.encode(bytes(1 << 20))
    )
    with pytest.raises(RuntimeError, match="far more than"):
        CuImage(path).read_region()


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_of_a_zip_file_that_is_far_larger_than_its_chunk(tmp_path, method):
    pixels = np.arange(1024, dtype="u2").reshape(16, 64)
    store = write_ome_zarr(tmp_path / "a", pixels, "yx", 2, factors=[1], compressors=None)
    (store / "0/0.1").write_bytes(bytes(1 << 20))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for file in store.rglob("*"):
            archive.write(file, file.relative_to(store))
    slide = CuImage(tmp_path / "a.zip")
    np.testing.assert_array_equal(
        np.asarray(slide.read_region(size=(32, 16)))[..., 0], pixels[:, :32]
    )
    with pytest.raises(RuntimeError, match="far more than"):
        slide.read_region()


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("is_remote", [False, True])
def test_early_versions_do_not_say_how_chunks_are_named(tmp_path, is_nested, is_remote):
    pixels = np.arange(64 * 96, dtype="u2").reshape(1, 1, 1, 64, 96)
    pixels[..., :16, :32] = 0  # so the first chunk is left out
    keys = {"name": "v2", "separator": "/" if is_nested else "."}
    path = write_ome_zarr(tmp_path / "a.zarr", pixels, "tczyx", 2, [1], chunk_key_encoding=keys)
    set_attributes(path, 2, {"multiscales": [{"version": "0.2", "datasets": [{"path": "0"}]}]})
    metadata = json.loads((path / "0/.zarray").read_text())
    del metadata["dimension_separator"]
    (path / "0/.zarray").write_text(json.dumps(metadata))
    with serving(tmp_path) as server:
        region = CuImage(f"{server.root}/a.zarr" if is_remote else path).read_region()
    np.testing.assert_array_equal(np.asarray(region)[..., 0], pixels[0, 0, 0])


def test_version_0_6(tmp_path):
    path = write_ome_zarr(tmp_path, np.ones((2, 32, 64), "u2"), "cyx")
    (multiscale,) = json.loads((path / "zarr.json").read_text())["attributes"]["ome"]["multiscales"]
    systems = [{"name": "other", "axes": []}, {"name": "glass", "axes": multiscale.pop("axes")}]
    for level in multiscale["datasets"]:
        steps = [*level["coordinateTransformations"], {"type": "scale", "scale": [1, 3, 3]}]
        ends = {"input": {"path": level["path"]}, "output": {"name": "glass"}}
        level["coordinateTransformations"] = [
            {"type": "sequence", "transformations": steps, **ends}
        ]
    set_attributes(path, 3, {"multiscales": [{**multiscale, "coordinateSystems": systems}]})
    slide = CuImage(path)
    assert (slide.shape, slide.mpp, slide.resolutions["level_downsamples"]) == (
        [32, 64, 2],
        1.5,
        (1, 2),
    )


def test_names_and_pixel_sizes_that_only_the_xml_has(tmp_path):
    set_attributes(tmp_path, 2, {"bioformats2raw.layout": 3})
    write_ome_zarr(tmp_path / "0", np.ones((1, 2, 1, 16, 32), "u2"), "tczyx", 2)
    set_attributes(tmp_path / "0", 2, {"multiscales": [{"datasets": [{"path": "0"}]}]})
    (tmp_path / "OME").mkdir()
    (tmp_path / "OME/METADATA.ome.xml").write_text(
        '<OME><Image><Pixels PhysicalSizeX="0.3" PhysicalSizeY="0.3">'
        '<Channel Name="DAPI"/><Channel Name="CD8"/></Pixels></Image></OME>'
    )
    slide = CuImage(tmp_path)
    assert (slide.channel_names, slide.mpp, slide.kind) == (["DAPI", "CD8"], 0.3, "channels")


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.filterwarnings("ignore:Consolidated")
def test_a_store_of_spatialdata(tmp_path, is_remote):
    zarr = pytest.importorskip("zarr")
    root = zarr.open_group(path := tmp_path / "a.zarr", mode="w")
    for part in ("images", "labels"):
        root.create_group(part)
    numbered = {"omero": {"channels": [{"label": 0}, {"label": 1}]}}
    write_ome_zarr(path / "images/dapi", np.ones((2, 16, 32), "u2"), "cyx", attributes=numbered)
    write_ome_zarr(path / "labels/cells", np.ones((16, 32), "u2"), "yx")
    zarr.consolidate_metadata(path)
    with serving(tmp_path) as server:
        where = f"{server.root}/a.zarr" if is_remote else str(path)
        slide = CuImage(where, series="images/dapi")
        assert (slide.series, slide.channel_names) == (["images/dapi", "labels/cells"], ["0", "1"])
        assert CuImage(where, series=1).kind == CuImage(f"{where}/labels/cells").kind == "labels"


def test_a_missing_well_or_label_group_is_passed_over(tmp_path):
    set_attributes(tmp_path, 3, {"plate": {"wells": [{"path": "A/1"}, {"path": "A/2"}]}})
    set_attributes(tmp_path / "A/2", 3, {"well": {"images": [{"path": "0"}]}})
    write_ome_zarr(tmp_path / "A/2/0", np.ones((16, 32), "u2"), "yx")
    set_attributes(tmp_path / "A/2/0/labels", 3, {"labels": ["gone"]})
    with pytest.warns(UserWarning, match="lacks it") as said:
        assert CuImage(tmp_path).series == ["A/2/0"]
    assert ["'A/1'" in str(said[0].message), "labels/gone" in str(said[1].message)] == [True, True]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_shard_that_changes_while_it_is_kept_open(tmp_path, is_replaced):
    picture = tissue(300, 290)
    write_pyramid(store := tmp_path / "a.zarr", picture, tile_size=16)
    slide = CuImage(store)
    np.testing.assert_array_equal(slide.read_region(), picture)
    content = (shard := store / "0/c/0/0/0").read_bytes()
    if is_replaced:
        shard.unlink()
    shard.write_bytes(content + b"more")
    with pytest.raises((OSError, RuntimeError), match="has changed since the slide was opened"):
        slide.read_region()
