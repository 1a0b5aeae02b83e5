"""Many requests in flight for one read, with bounds on their number, bytes and failures."""

import atexit
import random
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from cucim._native import FetchError
from cucim._slides.stores.connections import Outage

_MOST_GAP, _MOST_BYTES_IN_REQUEST = 4 << 10, 2 << 20
_MOST_BYTES_AHEAD, _MOST_RECENT_BYTES = 64 << 20, 32 << 20
_REQUESTS_ON_TRIAL = 4  # until the server has answered, and after it has failed to
_FIRST_PAUSE, _LONGEST_PAUSE, _LEAST_TRIES = 0.1, 8.0, 3
# In seconds: for how long an outage is borne, and the most that a server may ask for in all.
_PATIENCE, _MOST_PATIENCE = 30.0, 300.0
_OUTAGE_SECONDS, _POLL_SECONDS = 2.0, 0.1

_CHANCE = random.SystemRandom()  # the user's seeded generator is left alone

# Reading threads are waited for at exit, so they must stop waiting for a server.
_exiting = threading.Event()
atexit.register(_exiting.set)


class Fetchable(Protocol):
    name: str

    def fetch(self, start: int, end: int | None) -> bytes: ...


class Part(NamedTuple):
    remote: Fetchable
    offset: int
    length: int | None  # None for the whole object


class RecentParts:
    """What a slide fetched last. Its fetchers share this, and its lock."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._parts: OrderedDict[Part, bytes] = OrderedDict()
        self._bytes = 0

    def get(self, part: Part) -> bytes | None:
        if part in self._parts:
            self._parts.move_to_end(part)
        return self._parts.get(part)

    def add(self, part: Part, content: bytes) -> None:
        self._bytes += len(content) - len(self._parts.pop(part, b""))
        self._parts[part] = content
        while self._bytes > _MOST_RECENT_BYTES and len(self._parts) > 1:
            self._bytes -= len(self._parts.popitem(last=False)[1])


@dataclass(eq=False)
class _Request:
    parts: list[Part]  # of one object, in order and close together
    is_queued: bool = True
    is_awaited: bool = False
    failures: int = 0
    first_failure: float = 0.0
    successes_before: int = 0  # the fetcher's, when this first failed
    contents: dict[Part, bytes] = field(default_factory=dict)
    error: str = ""
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def span(self) -> tuple[int, int | None]:
        last = self.parts[-1]
        return self.parts[0].offset, None if last.length is None else last.offset + last.length

    def takes(self, part: Part) -> bool:
        start, end = self.span
        return (
            part.remote is self.parts[0].remote
            and end is not None
            and part.length is not None
            and 0 <= part.offset - end <= _MOST_GAP
            and part.offset + part.length - start <= _MOST_BYTES_IN_REQUEST
        )

    def pause_after(self, error: Exception) -> float | None:
        """The seconds until the next try, if there is to be one."""
        self.failures, now = self.failures + 1, time.monotonic()
        self.first_failure = self.first_failure or now
        # Chance spreads the tries of many threads and workers.
        pause = min(_FIRST_PAUSE * 2 ** (self.failures - 1), _LONGEST_PAUSE) * _CHANCE.uniform(
            0.5, 1
        )
        waited, asked = now - self.first_failure, error.seconds if isinstance(error, Outage) else 0
        has_hope = self.failures < _LEAST_TRIES or (
            isinstance(error, Outage) and waited < _PATIENCE
        )
        return max(pause, asked) if has_hope and waited + asked < _MOST_PATIENCE else None

    def fetch(self) -> dict[Part, bytes]:
        start, end = self.span
        content = self.parts[0].remote.fetch(start, end)
        if len(self.parts) == 1:
            return {self.parts[0]: content}
        view = memoryview(content)
        return {it: bytes(view[it.offset - start :][: it.length]) for it in self.parts}


def _merged(parts: Iterable[Part]) -> Iterator[_Request]:
    request = None
    for part in parts:
        if request and request.takes(part):
            request.parts.append(part)
            continue
        if request:
            yield request
        request = _Request([part])
    if request:
        yield request


class Fetcher:
    """The core's `Fetcher`, which passes parts as tuples."""

    def __init__(self, recent: RecentParts, most_requests: int) -> None:
        self._recent, self._lock, self._most_requests = recent, recent.lock, most_requests
        self._wanted: dict[Part, _Request] = {}
        self._queue: deque[_Request] = deque()
        self._threads = self._successes = self._bytes_held = 0
        self._is_on_trial, self._is_abandoned = True, False
        self._outage, self._outage_end = "", 0.0

    def expect(self, parts: Iterable[tuple[Fetchable, int, int | None]]) -> None:
        with self._lock:
            distinct = dict.fromkeys(map(Part._make, parts))
            new = [it for it in distinct if it not in self._wanted and self._recent.get(it) is None]
            for request in _merged(new):
                self._wanted |= dict.fromkeys(request.parts, request)
                self._queue.append(request)
            self._dispatch()

    def size_of(self, part: tuple[Fetchable, int, int | None]) -> int:
        """The core takes a part that has bytes, so until then it is held."""
        content = self._wait_for(Part._make(part))
        return len(content or self.take(part))

    def take(self, part: tuple[Fetchable, int, int | None]) -> bytes:
        part = Part._make(part)
        content = self._wait_for(part)
        with self._lock:
            request = self._wanted.get(part)
            if request and request.ended.is_set():
                del self._wanted[part]
                self._bytes_held -= len(request.contents.get(part, b""))
                self._recent.add(part, content)
                self._dispatch()
        return content

    def abandon(self) -> None:
        with self._lock:
            self._is_abandoned = True
            self._give_up("the read was abandoned", float("inf"))
            self._wanted.clear()

    def forget_outage(self) -> None:
        self._outage_end = 0.0

    def _wait_for(self, part: Part) -> bytes:
        with self._lock:
            if part not in self._wanted and (content := self._recent.get(part)) is not None:
                return content
            request = self._wanted.get(part) or _Request([part])
            if request.is_queued and not request.is_awaited:
                if part in self._wanted:
                    self._queue.remove(request)
                self._wanted[part], request.is_awaited = request, True
                self._queue.appendleft(request)
                self._dispatch()
        while not request.ended.wait(_POLL_SECONDS):
            if self._is_abandoned or _exiting.is_set():
                raise FetchError("the read was abandoned")
        if request.error:
            with self._lock:  # so that the next to want it asks again
                if self._wanted.get(part) is request:
                    del self._wanted[part]
            raise FetchError(request.error)
        return request.contents[part]

    def _room(self) -> int:
        return (
            min(self._most_requests, _REQUESTS_ON_TRIAL)
            if self._is_on_trial
            else self._most_requests
        )

    def _next_request(self) -> _Request | None:
        if not self._queue:
            return None
        if self._bytes_held > _MOST_BYTES_AHEAD and not self._queue[0].is_awaited:
            return None
        request = self._queue.popleft()
        request.is_queued = False
        return request

    def _dispatch(self) -> None:
        if time.monotonic() < self._outage_end:
            self._give_up(self._outage, self._outage_end)
        while self._threads < self._room() and (request := self._next_request()):
            # Daemons, so that a server which never answers does not keep Python from ending.
            threading.Thread(target=self._work, args=(request,), daemon=True).start()
            self._threads += 1

    def _work(self, request: _Request | None) -> None:
        while request:
            try:
                contents = request.fetch()
            except Exception as error:  # each file system has errors of its own
                self._fail(request, error)
            else:
                self._succeed(request, contents)
            with self._lock:
                request = self._next_request() if self._threads <= self._room() else None
                self._threads -= request is None
                self._dispatch()

    def _succeed(self, request: _Request, contents: dict[Part, bytes]) -> None:
        with self._lock:
            self._successes, self._is_on_trial = self._successes + 1, False
            self._bytes_held += sum(map(len, contents.values()))
            request.contents = contents
        request.ended.set()

    def _fail(self, request: _Request, error: Exception) -> None:
        reason = str(error) or repr(error)
        with self._lock:
            self._is_on_trial = True
            if not request.failures:
                request.successes_before = self._successes
            pause = request.pause_after(error)
            if pause is None:
                request.error = reason
                request.ended.set()
                # If nothing else got through meanwhile, the fault is the server's.
                if request.successes_before == self._successes and not self._is_abandoned:
                    self._give_up(reason, time.monotonic() + _OUTAGE_SECONDS)
                return
        time.sleep(pause)  # in its thread's place, so that a busy server gets no other request
        with self._lock:
            request.is_queued = request.is_awaited = True
            self._queue.appendleft(request)
            if time.monotonic() < self._outage_end:
                self._give_up(self._outage, self._outage_end)

    def _give_up(self, reason: str, until: float) -> None:
        self._outage, self._outage_end = reason, until
        while self._queue:
            request = self._queue.popleft()
            request.is_queued, request.error = False, reason
            request.ended.set()
