"""The frame that a user's function of the rows gets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from sstudy.results import tidy
from sstudy.results.sources import InMemory

T = TypeVar("T")


def with_needed_columns(
    function: Callable[[pd.DataFrame], T],
    frame: pd.DataFrame,
    more: Mapping[str, Callable[[], Any]],
) -> T:
    """Call the function. If it fails for lack of one of the columns in `more`, add that one."""
    while True:
        try:
            return function(frame.copy(deep=False))
        except (AttributeError, KeyError, NameError) as error:
            lacking = [name for name in more if name not in frame and repr(name) in str(error)]
            if not lacking:
                raise
        for name in lacking:
            frame[name] = more[name]()


class UserFrame:
    """`Results.frame(details=True)`. A million Series take long to make, so they wait till used."""

    def __init__(self, rows: InMemory) -> None:
        data = rows.outline
        self.frame = tidy.frame(data, details=False)
        for name, column in data.outputs.items():
            if column.dtype == object and pd.api.types.infer_dtype(column) == "boolean":
                self.frame[name] = column.astype("boolean")

        def read(name: str) -> pd.Series:
            if name in data.finished:
                return data.finished[name]
            some = rows.read([name])
            return tidy.frame(replace(some, outputs=some.outputs[[name]]), details=False)[name]

        details = data.finished.columns.drop(["configuration", "replication"])
        self._more = {name: partial(read, name) for name in [*rows.nested_outputs(), *details]}

    def call(self, function: Callable[[pd.DataFrame], T]) -> T:
        return with_needed_columns(function, self.frame, self._more)
