"""Being told to stop: work is put in order first, and then the signal acts as it would have."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")  # Ctrl-C, kill and a closed terminal


@contextmanager
def deferred_signals(unwind: bool = False) -> Iterator[list[int]]:
    """The signals that have come, for the block to look at. With `unwind`, one ends the block."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if unwind:
            raise _Stopped

    names = _NAMES if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    heeded = [n for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)]
    usual = {number: signal.signal(number, catch) for number in heeded}
    try:
        yield caught
    except _Stopped:
        pass
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


class _Stopped(BaseException):
    """Not an `Exception`, so that nothing on its way out takes it for a failure of its own."""
