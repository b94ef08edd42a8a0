"""Reads the results of a format 1 store, a row of JSON for each replication, as blocks."""

import base64
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import orjson

from sstudy.store.database import Row
from sstudy.store.ledger import END
from sstudy.store.records import ELAPSED, Block
from sstudy.store.results import BlockTable, Origin, StoredBlock, by_value
from sstudy.store.texts import read_text
from sstudy.store.values import tightened

_ROWS_PER_PAGE = 10_000
_CHARACTERS_PER_BLOCK = 2**24
_SELECT = (
    "SELECT configuration, replication, run, device, seconds, outputs FROM sstudy_result WHERE"
)


class RowTable(BlockTable):
    """It only reads. No column is ever Apart."""

    name = "sstudy_result"
    counted = "sstudy_result WHERE"
    n_rows = "COUNT(*)"

    def count(self, stops: Mapping[int, int]) -> Counter[int]:
        sql = f"SELECT configuration, COUNT(*) FROM {self.counted} configuration IN ({{ids}}) "
        sql += "AND replication < ? GROUP BY configuration"
        groups = by_value(stops).items()
        return Counter(
            {at: n for stop, some in groups for at, n in self._database.query_each(sql, some, stop)}
        )

    def ranges(self, configurations: Collection[int]) -> dict[int, list[tuple[int, int]]]:
        ranges: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for found in self.scan(dict.fromkeys(configurations, END)):
            ranges[found.configuration].append((found.block.start, found.block.stop))
        return ranges

    def scan(self, stops: Mapping[int, int]) -> Iterator[StoredBlock]:
        small: list[int] = []
        n_rows = 0
        for configuration, count in self.count(stops).items():
            if count > _ROWS_PER_PAGE:
                yield from self._pages(configuration, 0, stops[configuration])
                continue
            if n_rows + count > _ROWS_PER_PAGE:
                yield from self._together(small, stops)
                small, n_rows = [], 0
            small.append(configuration)
            n_rows += count
        yield from self._together(small, stops)

    def between(self, configuration: int, start: int, stop: int) -> list[StoredBlock]:
        return list(self._pages(configuration, start, stop))

    def _together(self, some: list[int], stops: Mapping[int, int]) -> Iterator[StoredBlock]:
        sql = f"{_SELECT} configuration IN ({{ids}}) AND replication < ? ORDER BY 1, 2"
        for stop, alike in by_value({at: stops[at] for at in some}).items():
            yield from self._blocks(list(self._database.query_each(sql, alike, stop)))

    def _pages(self, configuration: int, start: int, stop: int) -> Iterator[StoredBlock]:
        sql = f"{_SELECT} configuration = ? AND replication >= ? AND replication < ? "
        sql += f"ORDER BY replication LIMIT {_ROWS_PER_PAGE}"
        while page := self._database.query(sql, configuration, start, stop):
            yield from self._blocks(page)
            start = page[-1][1] + 1

    def _blocks(self, page: list[Row]) -> Iterator[StoredBlock]:
        # Consecutive replications have the same distance from their place on the page.
        for (configuration, _, run, device), numbered in groupby(
            enumerate(page), lambda item: (item[1][0], item[1][1] - item[0], *item[1][2:4])
        ):
            rows, texts, size = [row for _, row in numbered], [], 0
            for at, row in enumerate(rows, 1):
                # Long outputs are in sstudy_text, and their row holds the digest.
                texts.append(
                    row[5] if row[5][0] == "{" else read_text(self._database, row[5][1:-1])
                )
                size += len(texts[-1])
                if size > _CHARACTERS_PER_BLOCK or at == len(rows):
                    block = _block(rows[at - len(texts) : at], texts)
                    yield StoredBlock(configuration, Origin(run, 0, device), block.seconds(), block)
                    texts, size = [], 0


def _block(rows: list[Row], texts: list[str]) -> Block:
    block = Block.of_rows(rows[0][1], _decode_outputs(texts), {ELAPSED: [row[4] for row in rows]})
    block.outputs = {name: tightened(column) for name, column in block.outputs.items()}
    return block


def _decode_outputs(texts: list[str]) -> list[dict[str, Any]]:
    rows = orjson.loads(f"[{','.join(texts)}]")
    for text, row in zip(texts, rows, strict=True):
        if '{"$' in text:
            row.update({name: _decode(value) for name, value in row.items()})
    return rows


def _decode(value: Any) -> Any:
    if type(value) is list:
        return [_decode(item) for item in value]
    if type(value) is not dict:
        return value
    if "$float" in value:
        return float(value["$float"])
    dtype = np.dtype(value["$array"])
    if "values" in value:
        return np.array(_decode(value["values"]), dtype).reshape(value["shape"])
    raw = bytearray(base64.b64decode(value["base64"]))
    return np.frombuffer(raw, dtype).reshape(value["shape"])
