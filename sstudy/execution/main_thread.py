"""Lets the threads that feed workers have something done by the thread that called `run`.

Many libraries keep their settings for each thread, and only that one has the script's.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class MainThread:
    def __init__(self) -> None:
        self._thread = threading.current_thread()
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._is_closed = False

    def call(self, function: Callable[[], T]) -> T:
        if threading.current_thread() is self._thread:
            return function()
        future: Future[T] = Future()
        self._calls.put((function, future))
        if self._is_closed:
            future.cancel()
        return future.result()

    def serve(self) -> None:
        for _ in range(self._calls.qsize()):
            function, future = self._calls.get()
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

    def close(self) -> None:
        self._is_closed = True
        for _ in range(self._calls.qsize()):
            self._calls.get()[1].cancel()
