"""Undoes what a replication did to the objects that the next one shares, such as a fitted model."""

from collections import deque
from collections.abc import Iterable
from operator import is_
from typing import Any

from sstudy.definition.origins import Origins
from sstudy.execution.constants import Constants, is_array
from sstudy.execution.holdings import MOST_ITEMS, Holdings, contents_of


class FreshStart:
    """Small containers are put back as they were. Data are too large, so `constants` watch them."""

    def __init__(self, constants: Constants, origins: Origins) -> None:
        self._constants = constants
        self._holdings = Holdings(origins)
        self._by_root: dict[int, list[_Snapshot]] = {}
        self._caches: dict[int, Any] = {}
        self._current: list[_Snapshot] = []

    def follow(self, roots: Iterable[tuple[str, Any]]) -> None:
        """Put back the objects followed so far, and turn to what these described ones hold."""
        self.restore()
        self._current = []
        for description, root in roots:
            if id(root) not in self._by_root:
                self._by_root[id(root)] = self._snapshots(description, root)
            self._current += self._by_root[id(root)]

    def restore(self) -> None:
        changed = [snapshot for snapshot in self._current if snapshot.is_changed()]
        if changed:
            # A cache would not repeat the work that we undid.
            cached = self._cached()
            for snapshot in changed:
                if id(snapshot.container) in cached:
                    snapshot.is_kept = True
                else:
                    snapshot.restore()

    def _snapshots(self, description: str, root: Any) -> list["_Snapshot"]:
        snapshots, data, room = [], [], MOST_ITEMS
        for value, is_imported in self._holdings.of([root]):
            if self._holdings.is_cache(value):
                self._caches[id(value)] = value
            if is_imported or self._constants.watches(value):
                continue
            if is_array(value):
                data.append(value)
            elif isinstance(value, dict | list | set | deque) and len(value) < room:
                room -= len(value) + 1
                snapshots.append(_Snapshot(value))
        if data:
            cached = self._cached()
            unkept = [array for array in data if id(array) not in cached]
            self._constants.watch(f"an array within {description}", unkept)
        return snapshots

    def _cached(self) -> dict[int, Any]:
        return {id(value): value for value, _ in self._holdings.of(self._caches.values())}


class _Snapshot:
    def __init__(self, container: Any) -> None:
        self.container = container
        self.is_kept = False
        self._contents = contents_of(container)

    def is_changed(self) -> bool:
        if self.is_kept:
            return False
        now = contents_of(self.container)
        return len(now) != len(self._contents) or not all(map(is_, now, self._contents))

    def restore(self) -> None:
        container, contents = self.container, self._contents
        container.clear()
        if isinstance(container, dict):
            half = len(contents) // 2
            container.update(dict(zip(contents[:half], contents[half:], strict=True)))
        else:
            (container.update if isinstance(container, set) else container.extend)(contents)
