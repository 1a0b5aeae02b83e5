"""The field's encoders by name, as their authors' model cards build and feed them.

The card of each is at huggingface.co/REPOSITORY. This needs no PyTorch.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .spec import IMAGENET, ModelSpec, Triple

_NON_COMMERCIAL, _APACHE, _OWKIN = "CC-BY-NC-ND-4.0", "Apache-2.0", "Owkin non-commercial"
_H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
_HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_HALVES = (0.5,) * 3, (0.5,) * 3


@dataclass(frozen=True)
class Recipe:
    repository: str
    licence: str
    width: int
    spec: ModelSpec
    library: str  # timm, transformers or conch
    architecture: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_gated_mlp: bool = False  # timm's configuration cannot name packed SwiGLU layers
    marks: Mapping[str, Any] = field(default_factory=dict)  # that tell its timm configuration
    stamp_names: Mapping[str, str] = field(default_factory=dict)  # by pooling

    @property
    def card(self) -> str:
        return f"huggingface.co/{self.repository}"


def _spec(
    size: int,
    interpolation: str,
    colours: tuple[Triple, Triple] = IMAGENET,
    pool: str = "class",
    resize: int = 224,
    crop: int | None = None,
) -> ModelSpec:
    """All were trained at 20x, or at several magnifications that include it."""
    mean, std = colours
    spec = ModelSpec(size, 0.5, interpolation=interpolation, mean=mean, std=std, pool=pool)
    return spec.resized(resize, crop)


_VIT = {"img_size": 224, "init_values": 1e-5}
_VIRCHOW = Recipe(
    "paige-ai/Virchow",
    _APACHE,
    2560,
    _spec(224, "bicubic", pool="class+mean"),
    "timm",
    "vit_huge_patch14_224",
    {**_VIT, "mlp_ratio": 5.3375, "global_pool": "", "dynamic_img_size": True},
    is_gated_mlp=True,
    marks={"mlp_ratio": 5.3375},
    stamp_names={"class+mean": "virchow-full", "class": "virchow"},
)
_H_OPTIMUS_0 = Recipe(
    "bioptimus/H-optimus-0",
    _APACHE,
    1536,
    _spec(224, "bilinear", _H_OPTIMUS),
    "timm",
    "vit_giant_patch14_reg4_dinov2",
    _VIT,
    stamp_names={"class": "h-optimus-0"},
)
_DINOV2_LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
_DINOV2_GIANT = {"hidden_size": 1536, "num_hidden_layers": 40, "num_attention_heads": 24}

# One that refines another's marks comes before it.
RECIPES = {
    "uni": Recipe(
        "MahmoodLab/UNI",
        _NON_COMMERCIAL,
        1024,
        _spec(256, "bilinear"),
        "timm",
        "vit_large_patch16_224",
        {**_VIT, "dynamic_img_size": True},
        marks={"tag": "uni_mass100k"},
        stamp_names={"class": "uni"},
    ),
    "uni2-h": Recipe(
        "MahmoodLab/UNI2-h",
        _NON_COMMERCIAL,
        1536,
        _spec(256, "bilinear"),
        "timm",
        "vit_giant_patch14_224",
        {
            **_VIT,
            "embed_dim": 1536,
            "depth": 24,
            "num_heads": 24,
            "mlp_ratio": 2.66667 * 2,
            "no_embed_class": True,
            "reg_tokens": 8,
            "dynamic_img_size": True,
        },
        is_gated_mlp=True,
        marks={"num_features": 1536},
        stamp_names={"class": "uni2"},
    ),
    "virchow2": replace(
        _VIRCHOW,
        repository="paige-ai/Virchow2",
        licence=_NON_COMMERCIAL,
        arguments={**_VIRCHOW.arguments, "reg_tokens": 4},
        marks={**_VIRCHOW.marks, "reg_tokens": 4},
        stamp_names={"class": "virchow2"},
    ),
    "virchow": _VIRCHOW,
    "h-optimus-0": _H_OPTIMUS_0,
    "h-optimus-1": replace(
        _H_OPTIMUS_0,
        repository="bioptimus/H-optimus-1",
        licence=_NON_COMMERCIAL,
        stamp_names={"class": "h-optimus-1"},
    ),
    "gigapath": Recipe(
        "prov-gigapath/prov-gigapath",
        _APACHE,
        1536,
        _spec(256, "bicubic", resize=256, crop=224),
        "timm",
        "vit_giant_patch14_dinov2",
        {**_VIT, "patch_size": 16, "mlp_ratio": 5.33334},
        marks={"patch_size": 16},
        stamp_names={"class": "gigapath"},
    ),
    "phikon": Recipe("owkin/phikon", _OWKIN, 768, _spec(224, "bilinear"), "transformers", "vit"),
    "phikon-v2": Recipe(
        "owkin/phikon-v2",
        _OWKIN,
        1024,
        _spec(224, "bicubic"),
        "transformers",
        "dinov2",
        {**_DINOV2_LARGE, "patch_size": 16},
    ),
    "hibou-b": Recipe(
        "histai/hibou-b",
        _APACHE,
        768,
        _spec(224, "bicubic", _HIBOU),
        "transformers",
        "dinov2_with_registers",  # the same network as the repository's own code, which is not run
        {"patch_size": 14, "use_swiglu_ffn": True, "num_register_tokens": 4},
    ),
    "midnight": Recipe(
        "kaiko-ai/midnight",
        "MIT",
        3072,
        _spec(224, "bilinear", _HALVES, "class+mean"),
        "transformers",
        "dinov2",
        {**_DINOV2_GIANT, "patch_size": 14, "image_size": 518, "use_swiglu_ffn": True},
    ),
    "conch": Recipe(
        "MahmoodLab/CONCH",
        _NON_COMMERCIAL,
        512,
        _spec(512, "bicubic", _CLIP, "output", resize=448),
        "conch",
        "conch_ViT-B-16",
        stamp_names={"output": "conch"},
    ),
}


def recipe_called(name: str) -> Recipe | None:
    """By its own name, or by its repository's with any revision."""
    key = re.sub(r"^hf[-_]hub:|@.*", "", name.strip().lower())
    of_repositories = {it.repository.lower(): it for it in RECIPES.values()}
    return RECIPES.get(key.replace("_", "-")) or of_repositories.get(key)


def recipe_in_cache(path: str) -> Recipe | None:
    """For a folder in Hugging Face's cache."""
    found = re.search(r"/models--([^/]+?)--([^/]+)/snapshots/", f"{path}/")
    return recipe_called(f"{found[1]}/{found[2]}") if found else None


def recipe_marked_by(configuration: Mapping[str, Any]) -> Recipe | None:
    """For a copy of a timm repository, or of one that is built in the same way."""
    facts = {**configuration, **configuration.get("model_args", {})}
    facts["tag"] = configuration.get("pretrained_cfg", {}).get("tag")
    for recipe in RECIPES.values():
        is_alike = recipe.marks and recipe.architecture == facts.get("architecture")
        if is_alike and all(facts.get(key) == it for key, it in recipe.marks.items()):
            return recipe
    return None
