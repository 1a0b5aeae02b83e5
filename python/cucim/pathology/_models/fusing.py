"""A copy of a network in half precision, with fewer passes over its activations.

These rewrites go by the names of layers, so a copy is used only once its results have been checked.
"""

import copy
import functools
import itertools
from typing import Any

import torch
from torch import nn

# A linear layer, and the activation that follows it, in timm and in transformers.
_ACTIVATED = (
    ("fc1", "act"),
    ("fc1", "activation"),
    ("fc1", "activation_fn"),
    ("dense", "intermediate_act_fn"),
)
_SCALED = ("attn", "proj", "ls1"), ("mlp", "fc2", "ls2")
_LEAST_REPEATS = 4


def half_copy(module: Any) -> Any:
    """The weights are converted as they are copied, so that no second full copy is needed."""
    halves: dict[int, Any] = {}
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        if tensor.is_floating_point():
            half = tensor.detach().to(torch.float16, copy=True)
            is_weight = isinstance(tensor, nn.Parameter)
            halves[id(tensor)] = nn.Parameter(half, requires_grad=False) if is_weight else half
    return copy.deepcopy(module, halves)


def fused(module: Any, needs_only_class_token: bool) -> Any:
    """Rewrites a copy in place."""
    for inner in list(module.modules()):
        _fold_scales(inner)
        _fuse_activation(inner)
        for name, child in inner.named_children():
            if _cuts_patches(child) and "embed" in type(inner).__name__.lower():
                setattr(inner, name, _PatchProduct(child))
    last = getattr(module, "blocks", [None])[-1]
    if needs_only_class_token and all(hasattr(last, it) for it in ("norm1", "attn", "ls1", "mlp")):
        module.blocks[-1] = _ClassTokenOnly(last)
    if sum(isinstance(it, nn.Conv2d) for it in module.modules()) >= _LEAST_REPEATS:
        module.to(memory_format=torch.channels_last)
    return module


def compile_blocks(module: Any) -> None:
    """Blocks that repeat share their code, so this takes seconds where the whole takes a minute."""
    rows = [it for it in module.modules() if isinstance(it, nn.ModuleList | nn.Sequential)]
    row: Any = max(rows, key=len, default=[])
    blocks = [it for it in row if type(it) is type(row[0])]
    if len(blocks) < _LEAST_REPEATS:
        raise ValueError("it has no blocks that repeat")
    for block in blocks:
        block.forward = functools.partial(_for_any_batch, torch.compile(block.forward))


def _for_any_batch(compiled: Any, tokens: Any, *given: Any, **named: Any) -> Any:
    """Or else the code that was checked on a few patches would be compiled again for more."""
    torch._dynamo.maybe_mark_dynamic(tokens, 0)
    return compiled(tokens, *given, **named)


def _fold_scales(block: Any) -> None:
    for part, layer, scale in _SCALED:
        linear: Any = getattr(getattr(block, part, None), layer, None)
        gains = getattr(getattr(block, scale, None), "gamma", None)
        if type(linear) is nn.Linear and gains is not None and linear.bias is not None:
            linear.weight.mul_(gains[:, None])
            linear.bias.mul_(gains)
            setattr(block, scale, nn.Identity())


def _fuse_activation(module: Any) -> None:
    for first, second in _ACTIVATED:
        linear: Any = getattr(module, first, None)
        activation = getattr(module, second, None)
        is_gelu = type(activation).__name__ in ("GELU", "GELUActivation", "GELUTanh")
        if type(linear) is nn.Linear and is_gelu and linear.bias is not None:
            setattr(module, first, _LinearGelu(linear))
            setattr(module, second, nn.Identity())


def _cuts_patches(layer: Any) -> bool:
    if type(layer) is not nn.Conv2d:
        return False
    return bool(layer.kernel_size == layer.stride and layer.padding == (0, 0) and layer.groups == 1)


class _LinearGelu(nn.Module):
    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, tokens: Any) -> Any:
        rows = tokens.reshape(-1, tokens.shape[-1])
        result = torch._addmm_activation(self.bias, rows, self.weight.T, use_gelu=True)
        return result.view(*tokens.shape[:-1], -1)


class _PatchProduct(nn.Module):
    """A convolution whose windows do not overlap is a matrix product, and is faster as one."""

    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, pixels: Any) -> Any:
        height, width = self.weight.shape[2:]
        windows = pixels.unfold(2, height, height).unfold(3, width, width)
        rows = windows.permute(0, 2, 3, 1, 4, 5).flatten(3)
        return nn.functional.linear(rows, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


class _ClassTokenOnly(nn.Module):
    """A last block, whose other tokens nothing reads."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Any) -> Any:
        block = self.block
        first = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        return first + block.ls2(block.mlp(block.norm2(first)))
