"""A study as a worker holds it, whether it was forked from the user's process or sent."""

import os
import sys
import time
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sstudy.definition.design import Design
from sstudy.definition.steps import Function, Parameters, Step, innermost
from sstudy.fingerprint.code import describe_level
from sstudy.fingerprint.parts import Fingerprinter


@dataclass(frozen=True, kw_only=True)
class Setup:
    """All that a worker needs but the user's own objects."""

    taken_names: tuple[str, ...]
    """Those that no output may have."""
    step_names: tuple[str, ...]
    required_outputs: tuple[str, ...]
    threads: int
    give_up_after: int
    warning_filters: list[tuple[Any, ...]]
    home: str
    own_packages: list[str]
    libraries: set[str]
    sources: dict[str, str]
    """The text that was fingerprinted, of modules that a replication may be the first to import."""
    shared_names: dict[str, tuple[str, str]]
    """The (module, name) of each global that the study uses, by its description."""
    shared_levels: dict[str, int]
    is_checked: bool
    folder: str
    started: float


@dataclass(frozen=True)
class Calls:
    """The user's functions and levels, and how they fit together."""

    function: Function
    levels: list[tuple[str, Any]]
    takes: Parameters
    steps: dict[str, Step] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    has_block: bool = False
    # A step's random numbers come from these.
    seed: int = 0
    paired: tuple[str, ...] = ()
    members: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, design: Design) -> "Calls":
        levels, steps = design.grid.levels, design.steps
        return cls(
            design.function,
            [(level.factor, level.value) for level in levels],
            steps.takes,
            steps.steps,
            steps.functions,
            bool(design.block),
            design.seed,
            design.paired,
            [level.member for level in levels] if steps.steps else [],
        )


class LoadedStudy(NamedTuple):
    calls: Calls
    setup: Setup

    def namespace_of(self, module: str) -> dict[str, Any]:
        if module == self.setup.home:
            return getattr(innermost(self.calls.function), "__globals__", {})
        return getattr(sys.modules.get(module), "__dict__", {})


def study_for_workers(design: Design, fingerprinter: Fingerprinter, *, check: bool) -> LoadedStudy:
    levels = design.grid.levels
    names = (fingerprinter.reached | fingerprinter.possible_names()).values()
    setup = Setup(
        taken_names=(*design.grid.factors, *(f"{name}_seconds" for name in design.steps.repeated)),
        step_names=tuple(design.steps.steps),
        required_outputs=tuple(design.precision),
        threads=design.threads,
        give_up_after=design.give_up_after,
        warning_filters=[
            (action, message, (category.__module__, category.__qualname__), module, line)
            for action, message, category, module, line in warnings.filters
            if isinstance(category, type)
        ],
        home=fingerprinter.home,
        own_packages=fingerprinter.origins.own_packages,
        libraries=fingerprinter.packages(),
        sources={name: read.text for name, read in fingerprinter.sources.items() if read},
        shared_names={
            fingerprinter.describe(name._replace(field="")): (name.module, name.name)
            for name in names
            if name.module
        },
        shared_levels={
            describe_level(level): at
            for at, level in enumerate(levels)
            if not isinstance(level.value, int | float | str | None)
        },
        is_checked=check,
        folder=os.getcwd(),
        started=time.time(),
    )
    return LoadedStudy(Calls.of(design), setup)
