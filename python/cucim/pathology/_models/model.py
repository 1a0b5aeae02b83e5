"""A model, with what tells it from any other. Every job gets its model through here."""

import functools
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cucim.pathology._fingerprints import UNKNOWN, fingerprint

from .functions import import_model, is_import_path
from .recipes import Recipe
from .spec import ModelSpec


@dataclass
class Loaded:
    network: Any
    spec: ModelSpec | None = None  # None until it is asked for, which needs PyTorch
    recipe: Recipe | None = None
    identity: Any = None  # all that its fingerprint needs; by default the network
    processor: Any = None  # transformers' image processor
    runners: dict[Any, Any] = field(default_factory=dict)  # that have been made of it


@dataclass(frozen=True)
class ModelSource:
    """All that is needed to load a model in any process."""

    name: str
    weights: Path | None
    trusts_code: bool

    def load(self) -> Loaded:
        try:
            if is_import_path(self.name) and not os.path.exists(self.name):
                return Loaded(_with_weights(import_model(self.name), self.weights))
            from .loading import load_network

            return load_network(self.name, self.weights, self.trusts_code)
        except Exception as error:  # each library, and a user's function, has errors of its own
            reason = " ".join(str(error).split()) or repr(error)
            raise ValueError(f"--model {self.name} cannot be loaded: {reason}") from error


class Model:
    """One that has a name travels to a cluster's workers as that name, and is loaded once there."""

    def __init__(self, given: Any, weights: Any = None, trusts_code: bool = False) -> None:
        file = None if weights is None else Path(weights).absolute()
        is_named = isinstance(given, str | os.PathLike)
        self._source = ModelSource(os.fspath(given), file, trusts_code) if is_named else None
        loaded = self._source.load() if self._source else Loaded(_with_weights(given, file))
        self._loaded: Loaded | None = loaded
        network = loaded.network
        if not (callable(network) or is_exported(network)):
            raise ValueError(f"a model must be callable, and this is a {type(network).__name__}")
        if (module := module_of(network)) is not None:
            module.eval()
        own_name = getattr(network, "__qualname__", type(network).__qualname__)
        self.name: str = self._source.name if self._source else own_name
        self.fingerprint = fingerprint(loaded.identity or network)

    @property
    def loaded(self) -> Loaded:
        if self._loaded is None:
            assert self._source
            self._loaded = _loaded_again(self._source, self.fingerprint)
        return self._loaded

    @property
    def network(self) -> Any:
        return self.loaded.network

    def described(self) -> Loaded:
        """With its specification as an encoder."""
        if self.loaded.spec is None:
            from .loading import loaded_from

            told = loaded_from(self.network)
            vars(self.loaded).update(spec=told.spec, recipe=told.recipe, processor=told.processor)
        return self.loaded

    def parameters(self) -> dict[str, Any]:
        return {"model": self.name, "weights": self.fingerprint}

    def as_known_in(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """A folder's parameters. The same model may have had another name there."""
        if earlier.get("weights") == self.fingerprint:
            return earlier | self.parameters()
        is_unknown = earlier.get("model") and not earlier.get("weights")
        return earlier | {"weights": "that were not recorded"} if is_unknown else earlier

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads it only once it needs it."""
        return vars(self) | ({"_loaded": None} if self._source else {})


def is_exported(network: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(network, torch.export.ExportedProgram))


def module_of(network: Any) -> Any:
    """The PyTorch module that it is, or of which it is a method; or else None."""
    torch, owner = sys.modules.get("torch"), getattr(network, "__self__", network)
    return owner if torch and isinstance(owner, torch.nn.Module) else None


def _with_weights(network: Any, weights: Path | None) -> Any:
    if weights:
        from .weights import load_strictly, read_weights, weights_at

        if (module := module_of(network)) is None:
            raise ValueError("--weights needs a model that is a PyTorch module")
        load_strictly(module, read_weights(weights_at(weights)))
    return network


@functools.lru_cache(1)
def _loaded_again(source: ModelSource, expected: str) -> Loaded:
    model = Model(source.name, source.weights, source.trusts_code)
    if model.fingerprint != expected and not expected.startswith(UNKNOWN):
        raise ValueError(f"{source.name} gave a worker another model than it gave the command")
    return model.loaded
