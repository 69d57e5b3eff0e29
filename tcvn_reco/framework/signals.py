"""Turn signals into a request to stop, which the job honours between chunks."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tcvn_reco.framework.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR2)


@contextmanager
def deferred_signals(is_error: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that raises `Interrupted` once a signal has come.

    A SIGINT after that aborts at once. Only the main thread can catch signals.
    """
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    def stop_if_asked() -> None:
        if received:
            raise Interrupted(received[0], is_error)

    on_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in _SIGNALS if on_main}
    try:
        yield stop_if_asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
