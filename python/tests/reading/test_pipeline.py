"""Making items ahead of their use."""

import threading
import time

from cucim._pipeline import ahead
from support.doubles import run_python


def test_closing_waits_for_the_item_that_is_being_made():
    events, has_begun = [], threading.Event()

    def items():
        try:
            yield "first"
            has_begun.set()
            time.sleep(0.05)
            events.append("made")
            yield "second"
            events.append("too far")
        finally:
            events.append("closed")

    coming = ahead(items(), 3)
    assert next(coming) == "first" and has_begun.wait(10)
    coming.close()
    assert events == ["made", "closed"]


def test_it_may_be_collected_while_a_thread_starts():
    """A starting thread holds this lock before Python 3.13, and a join needs it."""
    program = """
        import contextlib, faulthandler, gc, itertools, threading
        from cucim._pipeline import ahead

        faulthandler.dump_traceback_later(30, exit=True)
        cycle = [ahead(itertools.count())]
        next(cycle[0])
        cycle.append(cycle)
        gc.disable()
        del cycle
        with getattr(threading, "_shutdown_locks_lock", contextlib.nullcontext()):
            print(gc.collect() > 0)
    """
    assert run_python(program) == "True\n"
