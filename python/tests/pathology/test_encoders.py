"""Encoders give what their own libraries give. These need timm and transformers, and download."""

import json
import os
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from cucim import pathology
from cucim.clara.cli import main
from cucim.pathology._models.recipes import RECIPES
from support.pathology import write_slide
from synthetic_slides import tissue

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")
transforms = pytest.importorskip("torchvision.transforms")
save_file = pytest.importorskip("safetensors.torch").save_file

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
HIBOU = (0.7068, 0.5755, 0.7220), (0.1950, 0.2316, 0.1816)
BICUBIC = transforms.InterpolationMode.BICUBIC
PIXELS = tissue(512, 512) // 2 + np.random.default_rng(0).integers(0, 128, (512, 512, 3), np.uint8)
SMALL = {"embed_dim": 96, "depth": 2, "num_heads": 2}
SMALL_TRANSFORMER = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}


def fed(*steps, colours=IMAGENET):
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*colours)])


def scrambled(model):
    """Fresh weights barely change the tokens."""
    torch.manual_seed(0)
    for name, weights in model.named_parameters():
        torch.nn.init.normal_(weights, float("norm" in name and "weight" in name), 0.1)
    return model.eval()


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("encoders") / "a.tif", PIXELS)


def assert_gives(outcome, prepare, run, least=0.9999):
    """On patches cut from the pixels that the slide was written from."""
    assert not outcome.error
    with h5py.File(outcome.files[0]) as file:
        size, got = file.attrs["size"], torch.from_numpy(file["features"][:])
        patches = [Image.fromarray(PIXELS[y : y + size, x : x + size]) for x, y in file["coords"]]
    with torch.no_grad():
        expected = run(torch.stack([*map(prepare, patches)]))
    assert torch.cosine_similarity(got, expected).min() > least
    # Patches of one slide are alike, so what tells them apart must agree too.
    assert len(got) == 1 or (got - expected).norm() < 0.2 * (expected - expected.mean(0)).norm()


def embedded(slide, folder, model, *arguments, **options):
    options = {"mask": None, "device": "cpu", **options}
    return pathology.embed(slide, folder / "out", model, *arguments, **options)[0]


def with_mean(skipped):
    return lambda tokens: torch.cat([tokens[:, 0], tokens[:, skipped:].mean(1)], -1)


VIRCHOW = {"img_size": 224, "init_values": 1e-5, "mlp_ratio": 5.3375, "global_pool": "", **SWIGLU}
UNI2 = {"init_values": 1e-5, "mlp_ratio": 2.66667 * 2, "no_embed_class": True, "reg_tokens": 8}
H_OPTIMUS_CARD = "vit_giant_patch14_reg4_dinov2", {"img_size": 224}, fed(colours=H_OPTIMUS), None
# As the cards have them: the architecture, its arguments, the transform, and the pooling.
TIMM_CARDS = {
    "uni": ("vit_large_patch16_224", {"init_values": 1e-5}, fed(transforms.Resize(224)), None),
    "uni2-h": ("vit_giant_patch14_224", UNI2 | SWIGLU, fed(transforms.Resize(224)), None),
    "virchow": ("vit_huge_patch14_224", VIRCHOW, fed(), with_mean(1)),
    "virchow2": ("vit_huge_patch14_224", VIRCHOW | {"reg_tokens": 4}, fed(), with_mean(5)),
    "h-optimus-0": H_OPTIMUS_CARD,
    "h-optimus-1": H_OPTIMUS_CARD,
    "gigapath": (
        "vit_giant_patch14_dinov2",
        {"img_size": 224, "patch_size": 16, "mlp_ratio": 5.33334},
        fed(transforms.Resize(256, BICUBIC), transforms.CenterCrop(224)),
        None,
    ),
}
DINOV2 = {"patch_size": 14, "use_swiglu_ffn": True}
TRANSFORMERS_CARDS = {
    "phikon": ("vit", {}, fed(), None),
    "phikon-v2": ("dinov2", {"patch_size": 16}, fed(), None),
    "hibou-b": ("dinov2_with_registers", DINOV2, fed(colours=HIBOU), None),
    "midnight": (
        "dinov2",
        DINOV2 | {"image_size": 518},
        fed(colours=[[0.5] * 3] * 2),
        with_mean(1),
    ),
}


def shrink(monkeypatch, name, small):
    recipe = RECIPES[name]
    monkeypatch.setitem(RECIPES, name, replace(recipe, arguments={**recipe.arguments, **small}))
    return recipe


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", TIMM_CARDS)
def test_a_recipe_for_timm(slide, tmp_path, monkeypatch, name, device):
    architecture, arguments, prepare, pool = TIMM_CARDS[name]
    model = scrambled(timm.create_model(architecture, num_classes=0, **arguments | SMALL))
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    recipe = shrink(monkeypatch, name, SMALL)
    outcome = embedded(slide, tmp_path, name.upper(), weights=tmp_path, device=device)
    assert_gives(outcome, prepare, lambda pixels: (pool or torch.clone)(model(pixels)))

    def download(repository, file, revision):
        assert (repository, revision) == (recipe.repository, "v1")
        if not (tmp_path / file).exists():
            raise sys.modules["huggingface_hub.errors"].EntryNotFoundError("")
        return tmp_path / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert embedded(slide, tmp_path, f"hf-hub:{recipe.repository}@v1") == outcome
    with torch.device("meta"):
        width = timm.create_model(architecture, **recipe.arguments).embed_dim
    assert recipe.width == width * (2 if pool else 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", TRANSFORMERS_CARDS)
@pytest.mark.parametrize("is_whole_copy", [False, True])
def test_a_recipe_for_transformers(slide, tmp_path, monkeypatch, name, is_whole_copy, device):
    kind, arguments, prepare, pool = TRANSFORMERS_CARDS[name]
    configuration = transformers.AutoConfig.for_model(kind, **arguments, **SMALL_TRANSFORMER)
    model = scrambled(transformers.AutoModel.from_config(configuration))
    model.save_pretrained(tmp_path)
    if not is_whole_copy:
        (tmp_path / "config.json").unlink()
        shrink(monkeypatch, name, SMALL_TRANSFORMER)
    outcome = embedded(slide, tmp_path, name, weights=tmp_path / "model.safetensors", device=device)
    pool = pool or (lambda tokens: tokens[:, 0])
    assert_gives(outcome, prepare, lambda pixels: pool(model(pixels).last_hidden_state))


def test_conch(slide, tmp_path):
    library = pytest.importorskip("conch.open_clip_custom")
    settings = json.loads((library.factory.CFG_DIR / "conch_ViT-B-16.json").read_text())
    del settings["custom_text"]
    state = library.factory.CoCa(**settings).state_dict()
    torch.save(
        {key: it for key, it in state.items() if "blocks.3." not in key}, path := tmp_path / "a.bin"
    )
    with pytest.raises(ValueError, match="do not fit"):
        embedded(slide, tmp_path, "conch", weights=path)
    model, prepare = library.create_model_from_pretrained("conch_ViT-B-16", str(path))
    torch.save(model.eval().state_dict(), path)
    outcome = embedded(slide, tmp_path, "conch", weights=path)
    assert_gives(outcome, prepare, lambda it: model.encode_image(it, False, proj_contrast=False))


def write_virchow2(folder):
    model = scrambled(
        timm.create_model(
            "vit_huge_patch14_224", num_classes=0, **TIMM_CARDS["virchow2"][1] | SMALL
        )
    )
    arguments = {key: it for key, it in TIMM_CARDS["virchow2"][1].items() if key not in SWIGLU}
    record = {"input_size": [3, 224, 224], "mean": IMAGENET[0], "std": IMAGENET[1]}
    stated = {"architecture": "vit_huge_patch14_224", "model_args": arguments | SMALL}
    (folder / "config.json").write_text(json.dumps(stated | {"pretrained_cfg": record}))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model


def test_a_copy_of_a_repository_and_the_layouts(slide, tmp_path):
    model = write_virchow2(tmp_path)
    clam = embedded(slide, tmp_path, tmp_path, layout="clam")
    assert_gives(clam, fed(), lambda pixels: with_mean(5)(model(pixels)))
    assert clam.files[:2] == [tmp_path / "out/h5_files/a.h5", tmp_path / "out/pt_files/a.pt"]
    features = h5py.File(clam.files[0])["features"][:]
    np.testing.assert_array_equal(torch.load(clam.files[1]), features)
    stamp = h5py.File(embedded(slide, tmp_path / "2", tmp_path, layout="stamp").files[0])
    assert stamp.attrs["extractor"] == "virchow2"  # which to STAMP is the class token alone
    np.testing.assert_array_equal(stamp["feats"], features[:, :96].astype(np.float16))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {f"model.{key}": it for key, it in state.items()}, "have no place in it"),
        (lambda state: {k: it for k, it in state.items() if "blocks.1" not in k}, "are missing"),
        (lambda state: state | {"cls_token": torch.zeros(3)}, "another shape, such as cls_token"),
        (lambda state: {"state_dict": state, "hook": os.getcwd}, "no code in it is run"),
    ],
)
def test_weights_that_do_not_fit(slide, tmp_path, change, message):
    state = write_virchow2(tmp_path).state_dict()
    (tmp_path / "model.safetensors").unlink()
    torch.save(change(state), tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match=message):
        embedded(slide, tmp_path, tmp_path)


def test_own_weights_need_their_normalisation(slide, tmp_path):
    model = scrambled(timm.create_model("test_vit", num_classes=3))
    save_file(model.state_dict(), weights := tmp_path / "own.safetensors")
    model.reset_classifier(0)
    for arguments in ([model], [torch.nn.Sequential(model)], ["test_vit"]):
        with pytest.raises(ValueError, match="--mean, --std"):
            embedded(
                slide, tmp_path, *arguments, weights=weights if arguments == ["test_vit"] else None
            )
    options = "--model=test_vit", "--weights", weights, "--mean=0.7,0.6,0.7", "--std=0.2"
    arguments = "embed", slide, "-o", tmp_path / "out", "--mask=none", "--device=cpu", *options
    said = CliRunner().invoke(main, [*map(str, arguments)]).stderr
    assert "patches of 160 px" in said and "mean 0.7 0.6 0.7 and std 0.2;" in said
    outcome = embedded(slide, tmp_path, "test_vit", weights=weights, mean=[0.7, 0.6, 0.7], std=0.2)
    assert_gives(outcome, fed(colours=([0.7, 0.6, 0.7], [0.2] * 3)), model)
    assert h5py.File(outcome.files[0]).attrs["mean"].tolist() == [0.7, 0.6, 0.7]


TINY = {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1]}
CLIP = dict.fromkeys(("vision_config", "text_config"), SMALL_TRANSFORMER)


@pytest.mark.parametrize(
    ("kind", "arguments", "processor", "output"),
    [
        ("vit", SMALL_TRANSFORMER, "ViT", lambda it: it.last_hidden_state[:, 0]),
        ("convnext", TINY, "ConvNext", lambda it: it.pooler_output),
        ("swin", SWIN, "ViT", lambda it: it.pooler_output),
        ("clip", CLIP, "CLIP", lambda it: getattr(it, "pooler_output", it)),
        ("convnext", TINY, "MobileViT", lambda it: it.pooler_output),  # which turns RGB to BGR
    ],
)
def test_any_model_in_transformers_format(slide, tmp_path, kind, arguments, processor, output):
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **arguments))
    scrambled(model).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="no image processor"):
        embedded(slide, tmp_path, tmp_path)
    processor = getattr(transformers, f"{processor}ImageProcessor")()
    processor.save_pretrained(tmp_path)
    assert_gives(
        embedded(slide, tmp_path, tmp_path, 256),
        lambda patch: processor(patch, return_tensors="pt")["pixel_values"][0],
        lambda pixels: output(getattr(model, "get_image_features", model)(pixel_values=pixels)),
    )


def test_transformers_weights_must_fit_and_its_code_is_not_run(slide, tmp_path):
    configuration = transformers.AutoConfig.for_model("vit", **SMALL_TRANSFORMER)
    transformers.AutoModel.from_config(configuration).save_pretrained(tmp_path)
    stated = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    for change, message in [
        ({"num_hidden_layers": 3}, "are missing"),
        ({"num_hidden_layers": 1}, "have no place"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "--trust-code"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "--trust-code"),
    ]:
        (tmp_path / "config.json").write_text(json.dumps(stated | change))
        with pytest.raises(ValueError, match=message):
            embedded(slide, tmp_path, tmp_path)


def test_gated_and_unknown_models(slide, tmp_path, monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    def refuse(*arguments, **options):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    for name, message in {"uni": "gated", "lab/model": "gated", "resnet19": "timm has no"}.items():
        with pytest.raises(ValueError, match=message):
            embedded(slide, tmp_path, name)


class TestRealWeights:
    @pytest.fixture
    def check(self, tmp_path):
        """On a scanner's slide as OpenSlide reads it, where there is one."""
        openslide = pytest.importorskip("openslide")
        path = os.path.join(os.environ.get("CUCIM_TEST_SLIDES", ""), "CMU-1-Small-Region.svs")
        path = path if os.path.exists(path) else write_slide(tmp_path / "a.svs", tissue(512, 512))

        def run(name, prepare, model):
            outcome = embedded(path, tmp_path, name, mask=np.diag([0, 0, 1, 0]), min_tissue=0.1)
            with h5py.File(outcome.files[0]) as file, torch.no_grad():
                oracle, size = openslide.OpenSlide(path), (int(file.attrs["size"]),) * 2
                patches = (oracle.read_region(it, 0, size) for it in file["coords"][:].tolist())
                expected = model(torch.stack([prepare(it.convert("RGB")) for it in patches]))
                cosines = torch.cosine_similarity(torch.from_numpy(file["features"][:]), expected)
            assert cosines.min() > 0.999

        return run

    @pytest.mark.parametrize("form", ["name", "repository", "folder", "object"])
    def test_timm(self, check, tmp_path, form):
        model = timm.create_model(name := "resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
        if form == "folder":
            timm.models.save_for_hf(model, tmp_path / "own", safe_serialization=True)
        forms = {"repository": f"hf-hub:timm/{name}", "folder": tmp_path / "own", "object": model}
        settings = timm.data.resolve_model_data_config(model)
        check(forms.get(form, name), timm.data.create_transform(**settings), model)

    @pytest.mark.parametrize("is_object", [False, True])
    def test_dinov2(self, check, is_object):
        model = transformers.AutoModel.from_pretrained(name := "facebook/dinov2-small")
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        check(
            model if is_object else name,
            lambda patch: processor(patch, return_tensors="pt")["pixel_values"][0],
            lambda pixels: model(pixels).pooler_output,
        )
