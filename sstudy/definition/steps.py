"""The functions of a study, and what each takes: factors, steps, and what sstudy supplies."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from inspect import Parameter, signature
from typing import Any, NamedTuple

from sstudy.definition.grid import Grid
from sstudy.errors import StudyError, suggestion

Function = Callable[..., Any]
Functions = Function | Iterable[Function] | Mapping[str, Function]

_OF_ANY_CALL = ("rng", "device")
_VARIADIC = (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)


class Parameters(NamedTuple):
    factors: frozenset[str]
    steps: tuple[str, ...]
    supplied: tuple[str, ...]
    """Those of `rng`, `device`, `replication` and `size` that it takes."""


class Step(NamedTuple):
    takes: Parameters
    factors: frozenset[str]
    """Those that it takes itself or through other steps."""
    is_setup: bool


def innermost(function: Function) -> Function:
    """Return the function under any decorators and partial applications."""
    function = inspect.unwrap(function)
    return innermost(function.func) if isinstance(function, functools.partial) else function


class Steps:
    """The steps that the study's function needs. Each comes after those that it takes."""

    def __init__(
        self, function: Function, setup: Functions, steps: Functions, grid: Grid, *, has_block: bool
    ) -> None:
        setups, others = _by_name(setup, "setup"), _by_name(steps, "steps")
        supplied = (*_OF_ANY_CALL, "replication", *["size"] * has_block)
        columns = [f"{name}_seconds" for name in [*others, "elapsed"]]
        for name, count in Counter([*setups, *others, *grid.factors, *supplied, *columns]).items():
            if count > 1:
                raise StudyError(
                    f"The name {name!r} is in use twice among the factors, the steps and the "
                    "parameters that sstudy supplies. Rename one."
                )
        functions = setups | others
        self.takes = _parameters(function, "The function", grid, functions, supplied)
        takes = {
            n: _parameters(f, f"Step {n!r}", grid, functions, supplied) for n, f in others.items()
        }
        takes |= {
            n: _parameters(f, f"Set-up {n!r}", grid, setups, _OF_ANY_CALL)
            for n, f in setups.items()
        }
        try:
            order = [
                *TopologicalSorter({name: one.steps for name, one in takes.items()}).static_order()
            ]
        except CycleError as error:
            raise StudyError(
                f"Steps take each other in a circle: {' -> '.join(error.args[1])}."
            ) from None
        needed = set(self.takes.steps)
        for name in reversed(order):
            needed.update(takes[name].steps if name in needed else ())
        self.steps: dict[str, Step] = {}
        for name in filter(needed.__contains__, order):
            factors = takes[name].factors.union(
                *(self.steps[one].factors for one in takes[name].steps)
            )
            self.steps[name] = Step(takes[name], factors, name in setups)
        self.functions = {name: functions[name] for name in self.steps}
        used = self.takes.factors.union(*(step.factors for step in self.steps.values()))
        for factor in grid.factors:
            if factor not in used:
                taker = "no step that it needs has such a" if functions else "it has no such"
                known = [
                    name
                    for one in [function, *functions.values()]
                    for name in signature(one).parameters
                ]
                raise StudyError(
                    f"The grid has the factor {factor!r}, which the function cannot take: {taker} "
                    f"parameter.{suggestion(factor, known)}"
                )
        for name, one in {"": function, **self.functions}.items():
            _require_all_given(one, name, takes.get(name, self.takes), grid, functions)

    @property
    def repeated(self) -> dict[str, Step]:
        """Those that run in every replication."""
        return {name: step for name, step in self.steps.items() if not step.is_setup}

    def shared_across(self, factors: Iterable[str]) -> set[str]:
        """Return the factors whose levels get the same random values from some step."""
        steps = list(self.repeated.values())
        drawing = [step for step in steps if "rng" in step.takes.supplied] or steps
        return {factor for factor in factors for step in drawing if factor not in step.factors}


def _by_name(given: Functions, option: str) -> dict[str, Function]:
    if not isinstance(given, Mapping):
        listed = list(given) if isinstance(given, Iterable) else [given]
        names = [getattr(innermost(one), "__name__", "") if callable(one) else "" for one in listed]
        if len(set(names)) < len(names):
            raise StudyError(f"Two functions in `{option}` have one name. Give a dict of names.")
        given = dict(zip(names, listed, strict=True))
    for name, function in given.items():
        if not callable(function) or not isinstance(name, str) or not name.isidentifier():
            raise StudyError(
                f"`{option}` must be a list of functions that have names, or a dict from a name "
                f"to a function; got {function!r:.80}."
            )
    return dict(given)


def _parameters(
    function: Function, who: str, grid: Grid, steps: Iterable[str], supplied: Iterable[str]
) -> Parameters:
    parameters = signature(function).parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    if Parameter.POSITIONAL_ONLY in kinds:
        raise StudyError(f"{who} gets its arguments by name, so none can be positional-only.")
    takes_all = Parameter.VAR_KEYWORD in kinds
    return Parameters(
        frozenset(factor for factor in grid.factors if takes_all or factor in parameters),
        tuple(name for name in steps if name in parameters),
        tuple(name for name in supplied if name in parameters),
    )


def _require_all_given(
    function: Function, name: str, takes: Parameters, grid: Grid, steps: Iterable[str]
) -> None:
    for needed, parameter in signature(function).parameters.items():
        is_required = parameter.kind not in _VARIADIC and parameter.default is Parameter.empty
        is_given = needed in (*takes.steps, *takes.supplied)
        if is_required and not is_given and not all(needed in part for part in grid.factor_sets):
            where = "a part of the grid" if needed in grid.factors else "the grid"
            hint = suggestion(needed, {*grid.factors, *steps} - {needed})
            if needed in ("size", "replication", *steps):
                hint = " `size` needs `block`, and a set-up takes nothing of one replication."
            raise StudyError(
                f"{f'Step {name!r}' if name else 'The function'} needs {needed!r}, but {where} has "
                f"no such factor.{hint}"
            )
