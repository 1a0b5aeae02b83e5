"""Overlapping the making of items with their use."""

import collections
import queue
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")


def ahead(
    items: Iterator[Item], count: int = 1, thread: Executor | None = None
) -> Generator[Item, None, None]:
    """The same items, none of which may be None, made up to `count` in advance.

    They are made on `thread`, or else on a new one that ends with the iteration.
    """
    if thread is None:
        own = ThreadPoolExecutor(1)
        try:
            yield from ahead(items, count, own)
        finally:
            own.shutdown(cancel_futures=True)
            if isinstance(items, Generator):
                items.close()
        return

    def take() -> Item | None:
        return next(items, None)

    coming = collections.deque(thread.submit(take) for _ in range(count))
    while (item := coming.popleft().result()) is not None:
        coming.append(thread.submit(take))
        yield item


class CallingThread(Executor):
    """Lets work in the background have some of its steps done on the thread that started it.

    A user's function belongs there: PyTorch's modes and CUDA's streams are set per thread.
    """

    def __init__(self) -> None:
        self._steps: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._steps = queue.SimpleQueue()

    def submit(self, step: Callable[..., Item], /, *given: Any, **named: Any) -> Future[Item]:
        future: Future[Item] = Future()
        self._steps.put((future, lambda: step(*given, **named)))
        return future

    def serve(self, work: Callable[[], Item]) -> Item:
        """Do the steps that `work` submits until it ends. After an error or Ctrl-C, all fail."""
        failure: BaseException | None = None
        with ThreadPoolExecutor(1) as background:
            working = background.submit(work)
            working.add_done_callback(lambda _: self._steps.put(None))
            while not working.done():
                future = None
                try:
                    if taken := self._steps.get():
                        future, step = taken
                        if failure is None:
                            future.set_result(step())
                except BaseException as error:
                    failure = failure or error
                if future and not future.done():
                    future.set_exception(RuntimeError("an earlier step has failed"))
        if failure:
            raise failure
        return working.result()
