"""A study's configurations: the product of its factors' levels, or a union of products."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, Sized
from inspect import Parameter, signature
from typing import Any, NamedTuple

from sstudy.columns import FRAME_COLUMNS, SUMMARY_COLUMNS
from sstudy.definition.labels import Label, canonical, describe, to_json
from sstudy.errors import StudyError, suggestion

MAX_CONFIGURATIONS = 2_000_000
INJECTED = ("rng", "device")

GridSpec = Any
"""A dict of factors, a DataFrame, or a list of those."""
Configuration = tuple[int, ...]
"""Positions in `Grid.levels`, ordered by factor name."""


class Level(NamedTuple):
    factor: str
    label: Label
    value: Any
    is_object: bool
    member: str
    """The level as a member of a JSON object."""


class Grid:
    """The distinct configurations that pass `where`, in the order written."""

    def __init__(self, spec: GridSpec, where: Callable[..., Any] | None = None) -> None:
        self.levels: list[Level] = []
        self._positions: dict[tuple[str, int | None], int] = {}
        products = [self._read_product(product) for product in _products(spec)]
        self.factors = tuple(dict.fromkeys(itertools.chain(*products)))
        self.factor_sets = {frozenset(product) for product in products}
        require_at_most(sum(math.prod(map(len, product.values())) for product in products))

        self._members = [level.member for level in self.levels]
        keep = self.bind(where, "where") if where is not None else None
        by_key: dict[str, Configuration] = {}
        for product in products:
            names = list(product)
            by_name = [names.index(name) for name in sorted(names)]
            for positions in itertools.product(*product.values()):
                configuration = tuple([positions[column] for column in by_name])
                if keep and not keep(configuration):
                    continue
                if by_key.setdefault(self.key(configuration), configuration) != configuration:
                    raise StudyError(
                        f"The grid has {describe(self.labels(configuration))} twice, with "
                        "different objects behind a label. Give each object its own label."
                    )
        if not by_key:
            raise StudyError("The grid is empty: `where` is false for every configuration.")
        self.keys = list(by_key)
        self.configurations = list(by_key.values())

    def key(self, configuration: Iterable[int]) -> str:
        """Return the JSON text that identifies a configuration."""
        return "{" + ",".join([self._members[position] for position in configuration]) + "}"

    def labels(self, configuration: Configuration) -> dict[str, Label]:
        return {self.levels[at].factor: self.levels[at].label for at in configuration}

    def bind(self, function: Callable[..., Any], option: str) -> Callable[[Configuration], Any]:
        """Return `function` as a function of a configuration: it gets the factors that it names."""
        if not callable(function):
            raise StudyError(f"`{option}` must be a function of the factors; got {function!r}.")
        parameters = signature(function).parameters.values()
        takes_all = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        required = [
            parameter.name
            for parameter in parameters
            if parameter.default is Parameter.empty and parameter.kind is not Parameter.VAR_KEYWORD
        ]
        for name in required:
            if name not in self.factors:
                raise StudyError(
                    f"`{option}` takes {name!r}, which is not a factor."
                    + suggestion(name, self.factors)
                )
        taken = set(self.factors) if takes_all else {parameter.name for parameter in parameters}
        # Plain levels go as they were written, so that `x == 1 / 3` holds.
        arguments = {
            position: (level.factor, level.label if level.is_object else level.value)
            for position, level in enumerate(self.levels)
            if level.factor in taken
        }

        def bound(configuration: Configuration) -> Any:
            given = dict.fromkeys(required)
            given.update([arguments[at] for at in configuration if at in arguments])
            return function(**given)

        return bound

    def _read_product(self, product: Mapping[str, Any]) -> dict[str, list[int]]:
        return {factor: self._read_levels(factor, levels) for factor, levels in product.items()}

    def _read_levels(self, factor: str, levels: Any) -> list[int]:
        require_factor_name(factor)
        if isinstance(levels, str | bytes) or not isinstance(levels, Iterable):
            levels = [levels]
        if isinstance(levels, Sized):
            require_at_most(len(levels))
        if isinstance(levels, Mapping):
            positions = [self._add(factor, *level, is_object=True) for level in levels.items()]
        else:
            values = list(itertools.islice(levels, MAX_CONFIGURATIONS + 1))
            if isinstance(levels, Set):
                values.sort(key=repr)
            positions = [self._add(factor, value, _builtin(value)) for value in values]
        if not positions:
            raise StudyError(f"The grid is empty: factor {factor!r} has no levels.")
        return list(dict.fromkeys(positions))

    def _add(self, factor: str, label: Any, value: Any, *, is_object: bool = False) -> int:
        try:
            label = canonical(label)
        except TypeError:
            raise StudyError(
                f"Factor {factor!r} has the level {label!r:.80}, but a level must be None, a "
                "bool, a number other than NaN, a string or a tuple of those. Give other "
                f"objects a label: {{{factor!r}: {{'label': object}}}}."
            ) from None
        member = f"{json.dumps(factor)}:{to_json(label)}"
        identity = (member, id(value) if is_object else None)
        position = self._positions.setdefault(identity, len(self.levels))
        if position == len(self.levels):
            self.levels.append(Level(factor, label, value, is_object, member))
        return position


def _products(spec: GridSpec) -> Sequence[Mapping[str, Any]]:
    parts: Any = spec if isinstance(spec, list | tuple) else [spec]
    products = [
        one for part in parts for one in (_rows(part) if hasattr(part, "columns") else [part])
    ]
    if not all(isinstance(product, Mapping) for product in products):
        raise StudyError(
            f"`grid` must be a dict, a DataFrame or a list of those; got {spec!r:.80}."
        )
    if not products or not all(products):
        raise StudyError("The grid is empty: give it a factor, as in grid={'n': [100]}.")
    return products


def _rows(frame: Any) -> list[dict[str, Any]]:
    """Return each row of a DataFrame as a product of single levels. An empty cell is None."""
    require_at_most(len(frame))
    names = list(frame.columns)
    if len(set(names)) < len(names):
        raise StudyError(f"The grid's columns must have different names; got {names!r:.200}.")

    def level(cell: Any) -> Any:
        is_missing = type(cell).__name__ == "NAType" or (
            isinstance(cell, float) and math.isnan(cell)
        )
        return None if is_missing else cell

    rows = zip(*(frame[name].to_list() for name in names), strict=True)
    return [{name: [level(cell)] for name, cell in zip(names, row, strict=True)} for row in rows]


def _builtin(value: Any) -> Any:
    is_numpy_scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0
    return value.item() if is_numpy_scalar else value


def require_factor_name(factor: object) -> None:
    if not isinstance(factor, str) or not factor:
        raise StudyError(f"A factor's name must be a string; got {factor!r}.")
    if factor in INJECTED:
        raise StudyError(f"A factor cannot be named {factor!r}: sstudy supplies that parameter.")
    if factor in FRAME_COLUMNS or factor in SUMMARY_COLUMNS:
        raise StudyError(f"A factor cannot be named {factor!r}: results have such a column.")


def require_at_most(n_configurations: int) -> None:
    if n_configurations > MAX_CONFIGURATIONS:
        raise StudyError(
            f"The grid has {n_configurations:,} configurations or more before `where`; the limit "
            f"is {MAX_CONFIGURATIONS:,}. Write it as a union of smaller grids, or split the study."
        )
