"""Overlapping the making of items with their use."""

import collections
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item], count: int = 1) -> Generator[Item, None, None]:
    """The same items, none of which may be None. Another thread stays up to `count` ahead."""

    def take() -> Item | None:
        return next(items, None)

    thread = ThreadPoolExecutor(1)
    try:
        coming = collections.deque(thread.submit(take) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(take))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
        if isinstance(items, Generator):
            items.close()
