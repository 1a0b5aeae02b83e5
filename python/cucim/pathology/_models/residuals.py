"""The blocks of timm's vision transformer, with no pass of their own for the residual sums.

Each branch's last matrix product adds itself to the tokens. Its bias cannot come along, so the
biases so far are added as the tokens are next normalised.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from cucim._gpu.launch import Source, ceil_div
from cucim.pathology._batches.tensors import on_torch_stream, torch

_SOURCE = Source(__file__, "layer_norm.cu")
_AT_ONCE, _WIDEST = _SOURCE.constant("kAtOnce"), 4096
_THREADS, _ROWS_IN_BLOCK = 128, 4
# Of a block: the norm, the branch, and the branch's last layer.
_BRANCHES = ("norm1", "attn", "proj"), ("norm2", "mlp", "fc2")


def has_plain_blocks(module: Any) -> bool:
    """Whether `Trunk` can run its blocks."""
    blocks: Any = getattr(module, "blocks", None)
    return type(blocks) is nn.Sequential and len(blocks) > 0 and all(map(_is_plain, blocks))


def _is_plain(block: Any) -> bool:
    kind = type(block)
    return (kind.__module__, kind.__name__) == ("timm.models.vision_transformer", "Block") and all(
        _fits_kernel(getattr(block, norm))
        and type(getattr(getattr(block, branch), last, None)) is nn.Linear
        and getattr(getattr(block, branch), last).bias is not None
        for norm, branch, last in _BRANCHES
    )


def _fits_kernel(norm: Any) -> bool:
    if not isinstance(norm, nn.LayerNorm) or norm.bias is None:
        return False
    return len(norm.bias) % _AT_ONCE == 0 and len(norm.bias) <= _WIDEST


class Trunk(nn.Module):
    """Takes over blocks whose layer scales have been folded in."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        super().__init__()
        self.norms, self.branches, self.lasts = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for block in blocks:
            for norm, branch, last in _BRANCHES:
                self.norms.append(getattr(block, norm))
                self.branches.append(getattr(block, branch))
                self.lasts.append(getattr(self.branches[-1], last))
                setattr(self.branches[-1], last, nn.Identity())
        biases = torch.stack([it.bias for it in self.lasts]).float()
        *self.shifts, self.total_shift = torch.cat([0 * biases[:1], biases.cumsum(0)])

    def forward(self, tokens: Any) -> Any:
        tokens = tokens.clone(memory_format=torch.contiguous_format)
        steps = zip(self.norms, self.branches, self.lasts, self.shifts, strict=True)
        for norm, branch, last, shift in steps:
            hidden = branch(_normalised(tokens, shift, norm))
            tokens.flatten(0, 1).addmm_(hidden.flatten(0, 1), last.weight.T)
        return tokens.add_(self.total_shift.to(tokens.dtype))


def _normalised(tokens: Any, shift: Any, norm: Any) -> Any:
    if not tokens.is_cuda:
        return norm((tokens + shift).to(tokens.dtype))
    result, width = torch.empty_like(tokens), len(shift)
    addresses = (it.data_ptr() for it in (tokens, shift, norm.weight, norm.bias, result))
    with on_torch_stream(tokens.device.index):
        normalise_on_gpu(tuple(addresses), tokens.numel() // width, width, norm.eps)
    return result


def normalise_on_gpu(addresses: Sequence[int], count: int, width: int, epsilon: float) -> None:
    """On CuPy's current stream. `addresses` are of the rows, shift, gain, bias and result."""
    _SOURCE.kernel("normalise_rows", width)(
        ceil_div(count, _ROWS_IN_BLOCK),
        _THREADS,
        *map(np.uint64, addresses),
        count,
        _ROWS_IN_BLOCK,
        np.float32(epsilon),
    )
