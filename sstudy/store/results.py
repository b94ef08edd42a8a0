"""The one way to a store's results: append, count, scan and load."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from sstudy.errors import StoreError
from sstudy.store.database import Database, Row
from sstudy.store.records import Block
from sstudy.store.values import Column, compact, kinds_of, pack, unpack

BLOCK_COLUMNS = (
    "id, configuration, range_start, range_stop, run, step, is_void, seconds, device, content"
)

_LONGEST_INLINE = 1024
# CockroachDB advises values under 1 MB.
_PART_BYTES = 2**19
_PARTS_PER_QUERY = 32
_BLOCKS_PER_PAGE = 5000


class Origin(NamedTuple):
    """Who stored a block: the run, its step at that moment, and the worker's device."""

    run: int
    step: int
    device: str


class Apart(NamedTuple):
    """A long column, which is stored outside its block and read only when it is needed."""

    block: int
    number: int
    n_bytes: int
    kinds: list[str]


@dataclass(slots=True)
class StoredBlock:
    configuration: int
    origin: Origin
    seconds: float
    block: Block
    """Some of its columns may still be Apart."""

    @property
    def n_bytes_apart(self) -> int:
        columns: Iterable[Any] = self.block.outputs.values()
        return sum([column.n_bytes for column in columns if type(column) is Apart])


class BlockTable:
    name = "sstudy_block"
    counted = "sstudy_block WHERE is_void = 0 AND"
    n_rows = "SUM(range_stop - range_start)"

    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, blocks: Iterable[tuple[int, Origin, Block]]) -> None:
        """Call it in a transaction that strikes these replications from their ledgers."""
        rows: list[Row] = []
        parts: list[Row] = []
        for configuration, origin, block in blocks:
            key = f"{configuration} {block.start} {origin.run} {origin.step}".encode()
            at = int.from_bytes(blake2b(key, digest_size=8).digest()) >> 1
            columns = [*block.outputs.values(), *block.timings.values()]
            encoded = [_encode(at, number, column, parts) for number, column in enumerate(columns)]
            content = pack([list(block.outputs), list(block.timings), *encoded])
            run, step, device = origin
            place = at, configuration, block.start, block.stop
            rows.append((*place, run, step, 0, block.seconds(), device, content))
        self._database.insert("sstudy_block", BLOCK_COLUMNS, rows)
        self._database.insert("sstudy_column", "block, number, part, content", parts)

    def count(self, stops: Mapping[int, int]) -> Counter[int]:
        """Count each configuration's results below its stop."""
        sql = (
            "SELECT configuration, SUM(CASE WHEN range_stop < ? THEN range_stop ELSE ? END - "
            f"range_start) FROM {self.counted} configuration IN ({{ids}}) AND range_start < ? "
            "GROUP BY configuration"
        )
        return Counter(
            {
                at: int(count)
                for stop, some in by_value(stops).items()
                for at, count in self._database.query_each(sql, some, stop, stop, stop)
            }
        )

    def count_by_run(self, configurations: Collection[int]) -> Counter[tuple[int, int]]:
        """Count the results of each (configuration, run)."""
        sql = f"SELECT configuration, run, {self.n_rows} FROM {self.counted} "
        found = self._database.query_each(
            sql + "configuration IN ({ids}) GROUP BY configuration, run", configurations
        )
        return Counter({(at, run): int(count) for at, run, count in found})

    def ranges(self, configurations: Collection[int]) -> dict[int, list[tuple[int, int]]]:
        """Return each configuration's (start, stop) of replications with a result, in order."""
        sql = f"SELECT configuration, range_start, range_stop FROM {self.counted} "
        ranges: dict[int, list[tuple[int, int]]] = defaultdict(list)
        found = self._database.query_each(sql + "configuration IN ({ids})", configurations)
        for at, start, stop in sorted(found):
            ranges[at].append((start, stop))
        return ranges

    def scan(self, stops: Mapping[int, int]) -> Iterator[StoredBlock]:
        """Yield the blocks that start below each stop, those of one configuration in order."""
        select = f"SELECT {BLOCK_COLUMNS} FROM {self.counted} range_start < ? AND "
        order = f" ORDER BY configuration, range_start LIMIT {_BLOCKS_PER_PAGE}"
        for stop, configurations in by_value(stops).items():
            waiting = sorted(configurations)
            while some := waiting[:500]:
                listed = ",".join(map("{:d}".format, some))
                page = self._database.query(f"{select} configuration IN ({listed}){order}", stop)
                last = page[-1][1] if len(page) == _BLOCKS_PER_PAGE else some[-1]
                yield from map(_decode, page)
                while len(page) == _BLOCKS_PER_PAGE:
                    rest = f"{select} configuration = ? AND range_start > ?{order}"
                    page = self._database.query(rest, stop, last, page[-1][2])
                    yield from map(_decode, page)
                del waiting[: some.index(last) + 1]

    def between(self, configuration: int, start: int, stop: int) -> list[StoredBlock]:
        """Return the blocks that have some of these replications, in order."""
        where = f"{self.counted} configuration = ? AND range_start"
        first = f"SELECT range_start FROM {where} <= ? ORDER BY 1 DESC LIMIT 1"
        [(low,)] = self._database.query(first, configuration, start) or [(start,)]
        sql = f"SELECT {BLOCK_COLUMNS} FROM {where} BETWEEN ? AND ? AND range_stop > ? ORDER BY 3"
        return [*map(_decode, self._database.query(sql, configuration, low, stop - 1, start))]

    def near(self, runs: Collection[int], configuration: int, start: int) -> StoredBlock | None:
        """Return a block of one of the runs: that with replication `start`, or one close to it."""
        sql = f"SELECT {BLOCK_COLUMNS} FROM {self.counted} run IN ({_listed(runs)}) AND "
        sql += "configuration = ? AND range_start {} ? ORDER BY range_start {} LIMIT 1"
        rows = self._database.query(sql.format("<=", "DESC"), configuration, start)
        rows = rows or self._database.query(sql.format(">", "ASC"), configuration, start)
        return _decode(rows[0]) if rows else None

    def configurations_of(self, runs: Collection[int], among: Collection[int]) -> set[int]:
        """Return those that have a result from one of the runs."""
        sql = f"SELECT DISTINCT configuration FROM {self.counted} run IN ({_listed(runs)}) "
        return {
            at for (at,) in self._database.query_each(sql + "AND configuration IN ({ids})", among)
        }

    def load(self, columns: Sequence[Apart]) -> Iterator[Column]:
        """Yield the columns in their order, reading many short ones in one query."""
        waiting: list[Apart] = []
        n_parts = 0.0
        for column in columns:
            if waiting and (n_parts > _PARTS_PER_QUERY or column.number != waiting[0].number):
                yield from self._load(waiting)
                waiting, n_parts = [], 0
            waiting.append(column)
            n_parts += column.n_bytes / _PART_BYTES
        yield from self._load(waiting) if waiting else ()

    def loaded(self, block: Block, names: Collection[str] | None = None) -> Block:
        """Return the block with all its columns read, or with only those outputs."""

        def read(columns: Mapping[str, Any]) -> dict[str, Any]:
            apart = {name: column for name, column in columns.items() if type(column) is Apart}
            return dict(columns) | dict(zip(apart, self.load([*apart.values()]), strict=True))

        outputs = {n: c for n, c in block.outputs.items() if names is None or n in names}
        return Block(
            block.start, block.stop, read(outputs), read(block.timings if names is None else {})
        )

    def _load(self, columns: list[Apart]) -> Iterator[Column]:
        sql = "SELECT block, part, content FROM sstudy_column WHERE block IN ({ids}) AND number = ?"
        parts: dict[int, dict[int, bytes]] = defaultdict(dict)
        blocks = {column.block for column in columns}
        for block, part, content in self._database.query_each(sql, blocks, columns[0].number):
            parts[block][part] = content
        for column in columns:
            content = b"".join([content for _, content in sorted(parts[column.block].items())])
            if len(content) != column.n_bytes:
                shown = self._database.address.shown
                raise StoreError(f"{shown} is damaged: block {column.block} lacks a column.")
            yield unpack(content)


def by_value(stops: Mapping[int, int]) -> dict[int, list[int]]:
    grouped = defaultdict(list)
    for configuration, stop in stops.items():
        grouped[stop].append(configuration)
    return grouped


def _encode(block: int, number: int, column: Column | float, parts: list[Row]) -> Any:
    """Return the column itself, or after adding its `parts`, what a reader must know of it."""
    if isinstance(column, float):
        return column
    content = pack(column := compact(column))
    if len(content) <= _LONGEST_INLINE:
        return column
    starts = enumerate(range(0, len(content), _PART_BYTES))
    parts += [(block, number, part, content[at : at + _PART_BYTES]) for part, at in starts]
    return {"bytes": len(content), "kinds": sorted(kinds_of(column))}


def _decode(row: Row) -> StoredBlock:
    at, configuration, start, stop, run, step, _, seconds, device, content = row
    outputs, timings, *columns = unpack(content)
    for number, column in enumerate(columns):
        if type(column) is dict:
            columns[number] = Apart(at, number, column["bytes"], column["kinds"])
    block = Block(
        start,
        stop,
        dict(zip(outputs, columns, strict=False)),
        dict(zip(timings, columns[len(outputs) :], strict=True)),
    )
    return StoredBlock(configuration, Origin(run, step, device), seconds, block)


def _listed(runs: Collection[int]) -> str:
    return ",".join(map("{:d}".format, runs)) or "0"
