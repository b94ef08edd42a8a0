"""Turns Ctrl-C and SIGTERM into an orderly stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal: int | None = None


@contextmanager
def stopping_on_signals(request: StopRequest, interrupt: Callable[[], None]) -> Iterator[None]:
    def handle(number: int, _frame: object) -> None:
        request.signal = number
        interrupt()

    is_main_thread = threading.current_thread() is threading.main_thread()
    caught = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous = {number: signal.signal(number, handle) for number in caught}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def raise_for(number: int | None) -> None:
    """End the program as the signal would have, now that the work is saved."""
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    if number:
        raise SystemExit(128 + number)
