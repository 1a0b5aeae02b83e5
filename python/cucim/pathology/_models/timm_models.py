"""Models in timm's format."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cucim.pathology._batches.tensors import torch

from .recipes import Recipe, recipe_called
from .spec import ModelSpec
from .weights import State, built_with, read_weights

_OWN_WEIGHTS = "its weights are not those that timm's record for its architecture describes"


def timm() -> Any:
    try:
        import timm
    except ImportError:
        raise RuntimeError("it needs timm: install the extra `embed`") from None
    return timm


def build(configuration: Mapping[str, Any], weights: Path, recipe: Recipe | None = None) -> Any:
    """Without its classifier. What a copy of a recipe's repository says of its shape counts."""
    arguments = {**(recipe.arguments if recipe else {}), **configuration.get("model_args", {})}
    if recipe and recipe.is_gated_mlp:
        arguments |= {"mlp_layer": timm().layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    architecture = recipe.architecture if recipe else configuration["architecture"]
    known = timm().models.PretrainedCfg.__dataclass_fields__
    record = {
        key: it for key, it in configuration.get("pretrained_cfg", {}).items() if key in known
    }
    state = read_weights(weights)

    def create() -> Any:
        given = arguments | {"num_classes": 0, "pretrained_cfg": record or None}
        return timm().create_model(architecture, **given)

    return built_with(create, lambda model: _fitted(state, model))


def _fitted(state: State, model: Any) -> State:
    classifiers = model.pretrained_cfg.get("classifier") or "head"
    prefixes = [classifiers] if isinstance(classifiers, str) else classifiers
    wanted, heads = model.state_dict().keys(), tuple(f"{it}." for it in prefixes)
    # timm gives some checkpoints its own names as it loads them.
    rename = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
    if rename and not wanted & state.keys():
        state = rename(state, model)
    return {name: it for name, it in state.items() if name in wanted or not name.startswith(heads)}


def spec_with_own_weights(model: Any) -> ModelSpec:
    """Only the size is known, from the model's shape."""
    side = getattr(getattr(model, "patch_embed", None), "img_size", None)
    spec = ModelSpec(doubt=_OWN_WEIGHTS)
    return replace(spec, size=side[-1], takes_one_size=True).resized(side[-1]) if side else spec


def spec_of_users_model(model: Any) -> ModelSpec:
    """timm gives a model the record of some checkpoint, whether or not it loads its weights."""
    record = model.pretrained_cfg
    if recipe := recipe_called(record.get("hf_hub_id") or ""):
        return replace(recipe.spec, pool="output") if model.global_pool else recipe.spec
    if _is_timms_own(record) and not _has_weights_of(model, record):
        return spec_with_own_weights(model)
    return ModelSpec.of_timm(record)


def _is_timms_own(record: Mapping[str, Any]) -> bool:
    if "timm" not in sys.modules or not record.get("architecture") or record.get("file"):
        return False
    name = ".".join(filter(None, (record["architecture"], record.get("tag"))))
    usual = timm().models.get_pretrained_cfg(name) if name in _trained() else None
    usual = usual or timm().models.get_pretrained_cfg(record["architecture"])
    is_usual = usual and all(
        tuple(record[it]) == tuple(getattr(usual, it)) for it in ("mean", "std")
    )
    return bool(is_usual and record.get("hf_hub_id") in (None, usual.hf_hub_id))


def _trained() -> list[str]:
    names: list[str] = timm().list_pretrained()
    return names


def _has_weights_of(model: Any, record: Mapping[str, Any]) -> bool:
    """Then they are in the cache, since timm has loaded them."""
    from huggingface_hub import try_to_load_from_cache

    repository, named = record.get("hf_hub_id"), record.get("hf_hub_filename") or ""
    files = "model.safetensors", "pytorch_model.bin", named, "open_clip_model.safetensors"
    cached = (try_to_load_from_cache(repository, it) for it in files if repository and it)
    if not (path := next((it for it in cached if isinstance(it, str)), None)):
        return False
    stored, own = _fitted(read_weights(Path(path)), model), model.state_dict()
    # The classifier may be new, and the positions resampled.
    shared = [it for it in own if it in stored and own[it].shape == stored[it].shape]
    same = sum(torch.equal(own[it].cpu(), stored[it].to(own[it].dtype)) for it in shared)
    return same >= 0.9 * len(own)
