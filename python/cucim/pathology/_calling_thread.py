"""Lets work in the background have some of its steps done on the thread that started it."""

import collections
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class CallingThread:
    """A user's function belongs there: PyTorch's modes and CUDA's streams are set per thread."""

    def __init__(self) -> None:
        self._steps: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._steps = queue.SimpleQueue()

    def submit(self, step: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._steps.put((future, step))
        return future

    def ahead(self, items: Iterator[Result], count: int) -> Iterator[Result]:
        """The same items, none of which may be None, made there up to `count` in advance."""
        coming: collections.deque[Future[Result | None]] = collections.deque()
        while True:
            while len(coming) <= count:
                coming.append(self.submit(lambda: next(items, None)))
            if (item := coming.popleft().result()) is None:
                return
            yield item

    def serve(self, work: Callable[[], Result]) -> Result:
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
