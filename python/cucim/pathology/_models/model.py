"""A model, with what tells it from any other. Every job gets its model through here."""

import functools
import os
import sys
from dataclasses import dataclass
from typing import Any

from cucim.pathology._fingerprints import UNKNOWN, fingerprint

from .functions import import_model, is_import_path


@dataclass(frozen=True)
class ModelSource:
    """All that is needed to load a model in any process."""

    name: str

    def load(self) -> Any:
        try:
            if is_import_path(self.name) and not os.path.exists(self.name):
                return import_model(self.name)
            from .loading import load_network

            return load_network(self.name)
        except Exception as error:  # each library, and a user's function, has errors of its own
            reason = " ".join(str(error).split()) or repr(error)
            raise ValueError(f"--model {self.name} cannot be loaded: {reason}") from error


class Model:
    """One that has a name travels to a cluster's workers as that name, and is loaded once there."""

    def __init__(self, given: Any) -> None:
        is_named = isinstance(given, str | os.PathLike)
        self._source = ModelSource(os.fspath(given)) if is_named else None
        self._network = network = self._source.load() if self._source else given
        if not (callable(network) or is_exported(network)):
            raise ValueError(f"a model must be callable, and this is a {type(network).__name__}")
        if module := module_of(network):
            module.eval()
        own_name = getattr(network, "__qualname__", type(network).__qualname__)
        self.name: str = self._source.name if self._source else own_name
        self.fingerprint = fingerprint(network)

    @property
    def network(self) -> Any:
        if self._network is None:
            assert self._source
            self._network = _loaded_again(self._source, self.fingerprint)
        return self._network

    def __getstate__(self) -> dict[str, Any]:
        """It is not loaded when it is unpickled, which the scheduler does too."""
        return vars(self) | ({"_network": None} if self._source else {})


def is_exported(network: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(network, torch.export.ExportedProgram))


def module_of(network: Any) -> Any:
    """The PyTorch module that it is, or of which it is a method; or else None."""
    torch, owner = sys.modules.get("torch"), getattr(network, "__self__", network)
    return owner if torch and isinstance(owner, torch.nn.Module) else None


@functools.lru_cache(1)
def _loaded_again(source: ModelSource, expected: str) -> Any:
    model = Model(source.name)
    if model.fingerprint != expected and not expected.startswith(UNKNOWN):
        raise ValueError(f"{source.name} gave a worker another model than it gave the command")
    return model.network
