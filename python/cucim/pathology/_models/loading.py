"""A model from its name: timm's, a folder, an exported program, or a user's own function."""

import os
import re
from pathlib import Path
from typing import Any

from cucim.pathology._batches.tensors import torch

_HUB = re.compile(r"hf[-_]hub:(.+)")
_CONFIGURATION, _WEIGHTS = "config.json", "model.safetensors"
_OTHERWISE = "load it in a function of your own, and give that as package.module:function"


def load_network(name: str) -> Any:
    if os.path.isdir(name):
        return _from_folder(Path(name))
    if os.path.isfile(name):
        if not name.lower().endswith(".pt2"):
            raise ValueError(f"a model's file must come from torch.export, as .pt2; {_OTHERWISE}")
        return torch.export.load(name)
    if hub := _HUB.fullmatch(name):
        return _from_folder(_download(hub[1]))
    return _from_folder(_download(_repository_of(name)))


def _timm() -> Any:
    try:
        import timm
    except ImportError:
        raise RuntimeError("it needs timm: install the extra `embed`") from None
    return timm


def _repository_of(name: str) -> str:
    if name.lower().endswith(".pt2") or name.startswith((".", "/")):
        raise FileNotFoundError("there is no such file or folder")
    if "/" in name:
        return name
    configuration = _timm().models.get_pretrained_cfg(name)
    if not (configuration and configuration.hf_hub_id):
        raise ValueError("it is no file or folder, and timm has no trained model of that name")
    return str(configuration.hf_hub_id)


def _download(repository: str) -> Path:
    """Only safetensors: loading a pickle can run any code."""
    _timm()
    from huggingface_hub import errors, hf_hub_download

    name, _, revision = repository.partition("@")
    try:
        for file in (_CONFIGURATION, _WEIGHTS):
            path = hf_hub_download(name, file, revision=revision or None)
    except errors.GatedRepoError:
        raise RuntimeError(
            f"it is gated; ask for access at huggingface.co/{name}, then run `hf auth login`"
        ) from None
    except errors.RepositoryNotFoundError:
        raise RuntimeError("Hugging Face has no such model, or it is private") from None
    except errors.LocalEntryNotFoundError:
        raise RuntimeError("it is not in the cache, and Hugging Face did not give it") from None
    except errors.EntryNotFoundError:
        raise RuntimeError(f"it has no {file}, and no pickle is opened; {_OTHERWISE}") from None
    return Path(path).parent


def _from_folder(folder: Path) -> Any:
    for file in (_CONFIGURATION, _WEIGHTS):
        if not (folder / file).exists():
            raise ValueError(f"the folder has no {file}, and no pickle is opened; {_OTHERWISE}")
    if '"architecture"' not in (folder / _CONFIGURATION).read_text("utf-8"):
        raise ValueError(f"its {_CONFIGURATION} is not timm's; {_OTHERWISE}")
    # With another number of classes, timm would leave weights that do not fit as they are.
    model = _timm().create_model(f"local-dir:{folder}", pretrained=True)
    model.reset_classifier(0)
    return model
