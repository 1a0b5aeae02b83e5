"""The ways to run a network. A faster one is used only where it agrees with float32."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from cucim.pathology._batches.tensors import torch

from . import fusing
from .model import is_exported, module_of

FLOAT32, COMPILED = "float32", "compiled float16"
# The fastest first.
WAYS = COMPILED, "fused float16", "float16 weights", "mixed float16", "mixed bfloat16", FLOAT32
PRECISIONS = "auto", "float32", "float16", "bfloat16"

_LEAST_COSINE = 0.9999


class Runner(NamedTuple):
    """A network on one device, made ready for one way."""

    way: str
    network: Any
    dtype: str  # of its input

    @classmethod
    def of(cls, network: Any, way: str, device: torch.device, pool: str = "all") -> "Runner":
        if is_exported(network):
            from torch.export.passes import move_to_device_pass

            network = move_to_device_pass(network, device).module()
        elif (module := module_of(network)) is not None:
            with torch.inference_mode(False):  # it may be trained afterwards
                module.to(device)
        if way == FLOAT32 or way.startswith("mixed"):
            return cls(way, network, "float32")
        if (module := module_of(network)) is None:
            raise ValueError("only a module's weights can be converted")
        copy = fusing.half_copy(module)
        if way != "float16 weights":
            takes_token = pool == "output" and getattr(module, "global_pool", "") == "token"
            fusing.fused(copy, pool == "class" or takes_token)
        if way == COMPILED:
            fusing.compile_blocks(copy)
        return cls(way, copy if network is module else getattr(copy, network.__name__), "float16")

    @contextlib.contextmanager
    def running(self, device: torch.device) -> Iterator[None]:
        kind, _, precision = self.way.partition(" ")
        dtype = getattr(torch, precision) if kind == "mixed" else None
        with torch.no_grad(), torch.autocast(device.type, dtype, enabled=kind == "mixed"):
            yield


def way_for(precision: str) -> str:
    """One that the user chose."""
    return precision if precision == FLOAT32 else f"mixed {precision}"


def fastest_that_agrees(
    ways: Sequence[str], make: Callable[[str], Runner], run: Callable[[Runner], torch.Tensor]
) -> Runner:
    """`run` gives a vector for each sample of the first batches."""
    expected = functools.cache(lambda: run(make(FLOAT32)))
    for way in (it for it in ways if it != FLOAT32):
        wanted = expected()  # outside the trial, so that a fault of the model itself is raised
        with contextlib.suppress(Exception):  # it may not compile, or not run in half precision
            got = run(runner := make(way))
            cosines = torch.cosine_similarity(got.double(), wanted.double(), eps=1e-30)
            if ((cosines >= _LEAST_COSINE) | (got == wanted).all(dim=1)).all():
                return runner
    return make(FLOAT32)
