"""Finding and reading a model's files. No code in them is run, and every weight must fit."""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from cucim.pathology._batches.tensors import torch

CONFIGURATION = "config.json"

_WEIGHT_FILES = "model.safetensors", "pytorch_model.bin"
_MOST_NAMES_SHOWN = 3

State = dict[str, Any]


def download(repository: str, *files: str) -> Path:
    """The first of `files` that the repository has. Its name may end in ``@REVISION``."""
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise RuntimeError("it needs the extra `embed`") from None

    name, _, revision = repository.partition("@")
    failure = f"Hugging Face has no {' or '.join(files)} for it"
    for file in files:
        try:
            return Path(hf_hub_download(name, file, revision=revision or None))
        except errors.GatedRepoError:
            raise RuntimeError(
                f"it is gated; ask for access at huggingface.co/{name}, then run `hf auth login`"
            ) from None
        except errors.RepositoryNotFoundError:
            raise RuntimeError("Hugging Face has no such model, or it is private") from None
        except errors.LocalEntryNotFoundError:
            failure = (
                "it is not in the cache, and Hugging Face did not give it; --weights takes a copy"
            )
        except errors.EntryNotFoundError:
            pass
    raise RuntimeError(failure)


def download_weights(repository: str, first_choice: str | None = None) -> Path:
    return download(repository, *filter(None, [first_choice, *_WEIGHT_FILES]))


def weights_at(path: Path) -> Path:
    """A file, or the one in a folder."""
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}")
    found = (
        path
        if path.is_file()
        else next(filter(Path.is_file, map(path.joinpath, _WEIGHT_FILES)), None)
    )
    if not found:
        raise ValueError(f"{path} has no {' or '.join(_WEIGHT_FILES)}")
    return found


def read_configuration(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is no model's configuration: {error}") from None


def read_weights(path: Path) -> State:
    if path.suffix.lower() == ".safetensors":
        from safetensors.torch import load_file

        return dict(load_file(path))
    try:
        stored = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # its own message advises to run the file's code
        raise ValueError(
            f"{path} is damaged, or holds more than tensors ({type(error).__name__}), "
            "and no code in it is run"
        ) from None
    for key in ("state_dict", "model"):
        if isinstance(stored, Mapping) and isinstance(stored.get(key), Mapping):
            stored = stored[key]
    if not (isinstance(stored, Mapping) and all(map(torch.is_tensor, stored.values()))):
        raise ValueError(f"{path} is no table of weights by name")
    return dict(stored)


def built_with(build: Callable[[], Any], state: Callable[[Any], State]) -> Any:
    """Making random weights only to replace them would take longer than all the rest."""
    try:
        with torch.device("meta"):
            model = build()
        kept = model.state_dict().keys()
        loose = (it for module in model.modules() for it in vars(module).values())
        is_all_in_state = all(name in kept for name, _ in model.named_buffers())
        is_all_in_state &= not any(map(torch.is_tensor, loose))
    except (NotImplementedError, RuntimeError):  # it looks at values as it is built
        is_all_in_state = False
    model = model if is_all_in_state else build()
    load_strictly(model, state(model), assign=is_all_in_state)
    return model


def load_strictly(model: Any, state: State, assign: bool = False) -> None:
    wanted = model.state_dict()
    # A batch norm's counter plays no part in its results, and older files lack it.
    counters = (it for it in wanted if it.endswith("num_batches_tracked"))
    state = {it: torch.zeros((), dtype=torch.int64) for it in counters} | state
    misshapen = [it for it in wanted if it in state and state[it].shape != wanted[it].shape]
    check_fit(wanted.keys() - state.keys(), state.keys() - wanted.keys(), misshapen)
    typed = {name: it.to(wanted[name].dtype) for name, it in state.items()}
    model.load_state_dict(typed, assign=assign)


def check_fit(
    missing: Collection[str], surplus: Collection[str], misshapen: Collection[str]
) -> None:
    faults = {
        "are missing": missing,
        "have no place in it": surplus,
        "have another shape": misshapen,
    }
    found = [
        f"{len(names)} {fault}, such as {', '.join(sorted(names)[:_MOST_NAMES_SHOWN])}"
        for fault, names in faults.items()
        if names
    ]
    if found:
        raise ValueError(f"the weights do not fit the model: {'; '.join(found)}")
