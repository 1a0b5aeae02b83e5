"""Gets the next batch ready while the model works on this one."""

import functools
from collections.abc import Iterator
from typing import Any

from cucim._pipeline import ahead
from cucim.pathology._batches.tensors import torch


def made_beside_the_model(batches: Iterator[tuple[Any, ...]], gpu: int) -> Iterator[Any]:
    """Made ahead, on a stream whose copies and kernels can fill the gaps in the model's work."""
    stream = _side_stream(gpu)

    def next_with_event() -> tuple[Any, Any] | None:
        with torch.cuda.stream(stream):
            batch = next(batches, None)
        return None if batch is None else (batch, stream.record_event())

    for batch, is_made in ahead(iter(next_with_event, None)):
        current = torch.cuda.current_stream(gpu)
        current.wait_event(is_made)
        for tensor in batch:
            if tensor is not None and tensor.is_cuda:
                tensor.record_stream(current)  # or its memory could be reused too soon
        yield batch


@functools.cache
def _side_stream(gpu: int) -> Any:
    """One for all epochs, because PyTorch keeps freed memory for each stream."""
    return torch.cuda.Stream(gpu)
