"""How much time the checks may take."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# With the workers' own looks at shared objects, this makes 1 s or 3%.
_FREE_SECONDS, SHARE = 0.85, 0.018
# Checks at random take less, and leave the rest for those that have a reason.
_FREE_RANDOM_SECONDS, _RANDOM_SHARE = 0.05, 0.008


class Budget:
    """Seconds are summed over all workers."""

    def __init__(self, *, has_free_spare: bool) -> None:
        self._free_spare = _FREE_RANDOM_SECONDS * has_free_spare
        self._worked = self._spent = 0.0
        self._lock = threading.Lock()

    def earn(self, seconds: float) -> None:
        with self._lock:
            self._worked += seconds

    def left(self) -> float:
        return max(_FREE_SECONDS, SHARE * self._worked) - self._spent

    def has_spare(self) -> bool:
        return self._spent < self._free_spare + _RANDOM_SHARE * self._worked

    @contextmanager
    def spending(self, expected: float) -> Iterator[None]:
        """Book the expected cost at once, so that other workers do not spend it too."""
        began = time.monotonic()
        with self._lock:
            self._spent += expected
        try:
            yield
        finally:
            with self._lock:
                self._spent += time.monotonic() - began - expected
