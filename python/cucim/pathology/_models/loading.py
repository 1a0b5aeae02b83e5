"""A network from its name: a recipe, timm's, a repository, a folder, or an exported program."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from cucim.pathology._batches.tensors import torch

from . import timm_models, transformers_models
from .model import Loaded, is_exported, module_of
from .recipes import Recipe, recipe_called, recipe_in_cache, recipe_marked_by
from .spec import IMAGENET, ModelSpec
from .weights import (
    CONFIGURATION,
    download,
    download_weights,
    load_strictly,
    read_configuration,
    read_weights,
    weights_at,
)


def load_network(name: str, weights: Path | None, trusts_code: bool) -> Loaded:
    if os.path.isfile(name):
        if weights or not name.lower().endswith(".pt2"):
            raise ValueError(
                "a model's file must come from torch.export, as .pt2; for a file of weights, "
                "name its model with --model and give the file as --weights"
            )
        return loaded_from(torch.export.load(name))
    if os.path.isdir(name):
        if recipe := recipe_in_cache(os.path.abspath(name)):
            return _by_recipe(recipe, weights or Path(name))
        if not (described := Path(name, CONFIGURATION)).is_file():
            raise ValueError(f"the folder has no {CONFIGURATION}; name its model, with --weights")
        return _described_by(described, name, weights, trusts_code)
    if name.lower().endswith(".pt2") or name.startswith((".", "/")):
        raise FileNotFoundError("there is no such file or folder")
    if recipe := recipe_called(name):
        revision = "".join(name.partition("@")[1:])
        return _by_recipe(replace(recipe, repository=recipe.repository + revision), weights)
    if "/" not in name:
        return _by_timm_name(name, weights)
    repository = re.sub(r"^hf[-_]hub:", "", name)
    if weights and (weights / CONFIGURATION).is_file():  # a copy of the repository
        return _described_by(weights / CONFIGURATION, str(weights), None, trusts_code)
    return _described_by(download(repository, CONFIGURATION), repository, weights, trusts_code)


def _by_recipe(recipe: Recipe, weights: Path | None) -> Loaded:
    if recipe.library == "transformers":
        network = transformers_models.build_recipe(recipe, weights)
        return Loaded(network, recipe.spec, recipe, _identity(network, network.config.model_type))
    file = weights_at(weights) if weights else download_weights(recipe.repository)
    if recipe.library == "conch":
        network = _Conch(recipe, file)
        return Loaded(network, recipe.spec, recipe, _identity(network, recipe.architecture))
    described = file.with_name(CONFIGURATION)
    configuration = read_configuration(described) if weights and described.is_file() else {}
    is_its_own = configuration.get("architecture") == recipe.architecture
    return _of_timm(configuration if is_its_own else {}, file, recipe.spec, recipe)


def _by_timm_name(name: str, weights: Path | None) -> Loaded:
    registry = timm_models.timm().models
    record = registry.get_pretrained_cfg(name) if registry.is_model(name) else None
    if not (record and (weights or record.hf_hub_id)):
        raise ValueError(
            "it is no file or folder, no name that `cucim models` lists, "
            "and timm has no trained model of that name"
        )
    file = weights_at(weights) if weights else None
    file = file or download_weights(record.hf_hub_id, record.hf_hub_filename)
    is_described = "." in name or not weights  # a tag says which checkpoint the weights are
    spec = ModelSpec.of_timm(record.to_dict()) if is_described else None
    return _of_timm({"architecture": name}, file, spec, None)


def _described_by(path: Path, source: str, weights: Path | None, trusts_code: bool) -> Loaded:
    """`source` is the folder or the repository whose configuration is at `path`."""
    configuration = read_configuration(path)
    if "architecture" in configuration:
        is_local = weights or os.path.isdir(source)
        file = weights_at(weights or Path(source)) if is_local else download_weights(source)
        record, recipe = configuration.get("pretrained_cfg", {}), recipe_marked_by(configuration)
        return _of_timm(configuration, file, _spec_of_copy(record, recipe, configuration), recipe)
    if "model_type" not in configuration:
        raise ValueError(f"its {CONFIGURATION} is neither timm's nor transformers'")
    network = transformers_models.build(source, trusts_code, weights)
    processor = transformers_models.processor_of(source, trusts_code)
    spec = transformers_models.spec_of(network, processor)
    identity = None if trusts_code else _identity(network, configuration["model_type"])
    return Loaded(network, spec, None, identity, processor)


def _spec_of_copy(record: Any, recipe: Recipe | None, configuration: Any) -> ModelSpec | None:
    spec = ModelSpec.of_timm(record) if {"mean", "std"} <= record.keys() else None
    if not recipe:
        return spec
    is_pooled = configuration.get("model_args", {}).get("global_pool")
    pool = "output" if is_pooled else recipe.spec.pool
    # Another normalisation means another model, which is only built in the same way.
    is_another = spec and (spec.mean, spec.std) != (recipe.spec.mean, recipe.spec.std)
    return replace(spec if spec and is_another else recipe.spec, pool=pool)


def _of_timm(
    configuration: Any, file: Path, spec: ModelSpec | None, recipe: Recipe | None
) -> Loaded:
    network = timm_models.build(configuration, file, recipe)
    identity = _identity(network, network.pretrained_cfg["architecture"])
    return Loaded(network, spec or timm_models.spec_with_own_weights(network), recipe, identity)


def _identity(network: Any, architecture: str) -> Any:
    """Unlike the whole object, this is the same after the library has been upgraded."""
    heads = [getattr(it, "num_heads", None) for it in network.modules()]
    heads.append(getattr(getattr(network, "config", None), "num_attention_heads", None))
    pool = getattr(network, "global_pool", None)
    shape = sorted({str(it) for it in heads if it}), pool if isinstance(pool, str) else None
    return architecture, shape, list(network.state_dict().values())


def loaded_from(network: Any) -> Loaded:
    """With what can be told from a user's own object."""
    if is_exported(network):
        side = input_shape(network)[-1]
        spec = ModelSpec(side, takes_one_size=True).resized(side) if side else ModelSpec()
        return Loaded(network, spec)
    if transformers_models.is_from_transformers(network):
        if recipe := recipe_called(network.name_or_path):
            return Loaded(network, recipe.spec, recipe)
        source = network.name_or_path
        processor = transformers_models.processor_of(source, False) if source else None
        return Loaded(network, transformers_models.spec_of(network, processor), processor=processor)
    module = module_of(network)
    if getattr(module or network, "pretrained_cfg", None):
        return Loaded(network, timm_models.spec_of_users_model(module or network))
    inner = [it for it in (module.modules() if module else ()) if hasattr(it, "pretrained_cfg")]
    specs = map(timm_models.spec_of_users_model, inner)
    is_usual = all(not it.doubt and (it.mean, it.std) == IMAGENET for it in specs)
    return Loaded(network, ModelSpec(doubt="" if is_usual else "it wraps a model from timm"))


def input_shape(program: Any) -> list[int | None]:
    """Of an exported program. None for a side that may vary."""
    name = program.graph_signature.user_inputs[0]
    example = next(node for node in program.graph.nodes if node.name == name).meta["val"]
    return [side if isinstance(side, int) else None for side in example.shape]


class _Conch(torch.nn.Module):
    """Its image features before the projection that matches them with text."""

    def __init__(self, recipe: Recipe, file: Path) -> None:
        super().__init__()
        try:
            from conch.open_clip_custom import create_model_from_pretrained
        except ImportError:
            raise RuntimeError(
                f"it needs the authors' package, which {recipe.card} names"
            ) from None
        state = read_weights(file)  # first, so that a file with code in it is refused
        whole, _ = create_model_from_pretrained(recipe.architecture, str(file))
        self.visual = whole.visual
        names = ((name.removeprefix("module."), it) for name, it in state.items())
        load_strictly(self, {name: it for name, it in names if name.startswith("visual.")})

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.visual.forward_no_head(pixels, normalize=False)
