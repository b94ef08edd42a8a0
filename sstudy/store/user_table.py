"""A user's own peewee model as the place for results, for `do_simulation_study`."""

import math
import pickle
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import peewee

from sstudy.errors import OutputError, StoreError, StudyError, suggestion
from sstudy.store.address import Address
from sstudy.store.database import Database

_VALUES_PER_INSERT = 5_000
_BYTES_PER_INSERT = 4 * 2**20


def borrow_database(database: Any) -> Database:
    """Wrap the user's own connection, which may be the only way into an in-memory database."""
    database = getattr(database, "obj", database)
    if not isinstance(database, peewee.Database):
        raise StudyError(f"`db` must be a peewee database; got a {type(database).__name__}.")
    if database.in_transaction():
        raise StudyError("A study cannot run inside a transaction: other runners could not see it.")
    return Database(Address(str(database.database).rpartition("@")[2], database))


class UserTable:
    def __init__(self, database: Database, model: Any, factors: Sequence[str]) -> None:
        self._database = database
        self._peewee = database.address.database
        self._model = model
        self._fields: dict[str, peewee.Field] = model._meta.combined
        self._factors = list(factors)
        self.name = ".".join(filter(None, [model._meta.schema, model._meta.table_name]))
        for factor in factors:
            if factor not in self._fields:
                raise StudyError(self._no_field(factor, "the factor"))
        if not self._peewee.table_exists(model._meta.table_name, model._meta.schema):
            raise StoreError(
                f"The table {self.name} is missing: call {model.__name__}.create_table()."
            )

    def stored_form(self, factor: str, level: Any) -> Any:
        """Return what a level and a row that holds it have in common."""
        field = self._fields[factor]
        return self._comparable(field, field.db_value(self.storable(factor, level)))

    def count_rows(self) -> Counter[tuple[Any, ...]]:
        """Count rows by their factors. In Python, since collations merge "a" and "A"."""
        fields = [self._fields[factor] for factor in self._factors]
        # MySQL prints only six digits of a FLOAT, unless it is widened first.
        columns = [
            field + peewee.SQL("0e0") if self._is_single(field) else field for field in fields
        ]
        cursor = self._peewee.execute(self._model.select(*columns))
        counts: Counter[tuple[Any, ...]] = Counter()
        for row, count in Counter(tuple(map(_hashable, row)) for row in cursor).items():
            forms = (
                self._comparable(field, field.db_value(field.python_value(value)))
                for field, value in zip(fields, row, strict=True)
            )
            counts[tuple(forms)] += count
        return counts

    def row(self, returned: Any) -> dict[str, Any]:
        """Check what the function returned now, while the error can still name its cause."""
        if not isinstance(returned, Mapping):
            raise OutputError(f"The function must return a dict; got a {type(returned).__name__}.")
        for name, value in returned.items():
            if name not in self._fields:
                raise OutputError(self._no_field(name, "the output"))
            if isinstance(value, float | np.floating) and not math.isfinite(value):
                self._require_room_for(name, float(value))
        return {name: self.storable(name, value) for name, value in returned.items()}

    def storable(self, name: str, value: Any) -> Any:
        if isinstance(self._fields[name], peewee.BlobField):
            return value if isinstance(value, bytes) else pickle.dumps(value)
        return value.item() if isinstance(value, np.generic) else value

    def insert(self, rows: Sequence[Mapping[str, Any]]) -> None:
        chunk: list[Mapping[str, Any]] = []
        size = 0
        for row in rows:
            # peewee takes the columns from the first row, and would drop others silently.
            is_full = size > _BYTES_PER_INSERT or len(chunk) * len(row) > _VALUES_PER_INSERT
            if chunk and (is_full or row.keys() != chunk[0].keys()):
                self._model.insert_many(chunk).execute(self._peewee)
                chunk, size = [], 0
            chunk.append(row)
            size += sum([len(value) for value in row.values() if isinstance(value, bytes | str)])
        if chunk:
            self._model.insert_many(chunk).execute(self._peewee)

    def _require_room_for(self, name: str, value: float) -> None:
        field = self._fields[name]
        if isinstance(field, peewee.BlobField | peewee.TextField | peewee.CharField):
            return
        becomes_null = isinstance(self._peewee, peewee.SqliteDatabase) and math.isnan(value)
        if isinstance(self._peewee, peewee.MySQLDatabase) or (becomes_null and not field.null):
            raise OutputError(
                f"The output {name!r} is {value}, which this database cannot hold in that field. "
                "Return None, with null=True on the field."
            )

    def _is_single(self, field: peewee.Field) -> bool:
        is_sqlite = isinstance(self._peewee, peewee.SqliteDatabase)
        return field.field_type == "FLOAT" and not is_sqlite

    def _comparable(self, field: peewee.Field, value: Any) -> Any:
        if value is not None and self._is_single(field):
            return float(np.float32(value))
        return _hashable(getattr(value, "adapted", value))

    def _no_field(self, name: object, role: str) -> str:
        hint = suggestion(name, self._fields)
        return f"{self._model.__name__} has no field for {role} {name!r}.{hint}"


def _hashable(value: Any) -> Any:
    return bytes(value) if isinstance(value, memoryview | bytearray) else value
