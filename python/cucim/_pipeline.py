"""Overlapping the making of items with their use."""

import collections
import queue
import threading
import types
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
    maker, making, has_ended = thread or ThreadPoolExecutor(1), threading.RLock(), False

    def take() -> Item | None:
        with making:
            return None if has_ended else next(items, None)

    try:
        coming = collections.deque(maker.submit(take) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(maker.submit(take))
            yield item
    finally:
        # The garbage collector may run this inside `threading` itself, where a join would hang.
        if thread is None:
            has_ended = True
            maker.shutdown(wait=False)
            with making:
                if isinstance(items, types.GeneratorType) and not items.gi_running:
                    items.close()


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
