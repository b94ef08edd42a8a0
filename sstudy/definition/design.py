"""A study's options, checked and worked out for every configuration."""

import math
import numbers
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sstudy.definition.grid import Configuration, Grid, GridSpec
from sstudy.definition.labels import describe
from sstudy.definition.precision import Mean, Precision, Rate
from sstudy.definition.seeds import stream_of
from sstudy.definition.steps import Functions, Steps, innermost
from sstudy.errors import StudyError, suggestion

MAX_REPLICATIONS = 10**12
MAX_BLOCK = 10**7
MAX_NAME_LENGTH = 190


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `@sstudy.study` takes.

    `where`, and a `replications`, `gpus` or `timeout` that is a function, take any of the
    factors by name. For a dict of levels they get the label.

    Attributes
    ----------
    grid
        A dict of factors (their full product) or a list of such dicts (their union), or
        a DataFrame with a row for each configuration. A factor's
        levels are a list of plain values, or a dict from a stored label to any object.
    replications
        How many to run of each configuration; with `precision`, how many at most.
    where
        Keeps the configurations for which it is true.
    steps
        Functions whose values the study's function, or another step, takes by their names. Each
        runs once a replication for all configurations that agree on the factors that it takes.
    setup
        The same, but run once for all replications.
    block
        Make so many replications in one call. The functions may take `size`, and the first axis
        of each output runs over the replications.
    paired
        Factors whose levels get the same random numbers, and so the same data sets.
    seed
        With the configuration and the replication's number, it fixes all random numbers.
    name
        The study's name in the store; by default the function's.
    gpus
        GPUs for one replication: a fraction of one, or a whole number.
    gpus_optional
        Run on the CPU where no node has the GPUs asked for.
    timeout
        Seconds after which a replication is ended and recorded as timed out.
    threads
        Threads for one replication's BLAS, OpenMP and torch.
    volatile
        Outputs that may differ when a replication is repeated, such as timings.
    depends_on
        More for the fingerprint: a `Path` (its contents), an installed package (the code that
        the study reaches in it) or any value; or a function of factors that returns those.
    precision
        For an output's name, a `Rate` or `Mean` at which a configuration stops.
    give_up_after
        A configuration with no result is given up once its first so many replications have failed.
    """

    grid: GridSpec
    replications: int | Callable[..., int]
    where: Callable[..., Any] | None = None
    steps: Functions = ()
    setup: Functions = ()
    block: int | None = None
    paired: str | Iterable[str] = ()
    seed: int = 0
    name: str | None = None
    gpus: float | Callable[..., float] = 0
    gpus_optional: bool = False
    timeout: float | Callable[..., float | None] | None = None
    threads: int = 1
    volatile: str | Iterable[str] = ()
    depends_on: Any = ()
    precision: Precision = field(default_factory=dict)
    give_up_after: int = 20


class Design:
    """Everything that the runner needs to know of a study. Lists follow `grid.configurations`."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not callable(function):
            raise StudyError(f"A study needs a function; got {function!r:.80}.")
        self.function = function
        if isinstance(options.depends_on, Iterator | Set):
            options = replace(options, depends_on=sorted(options.depends_on, key=repr))
        self.options = options
        self.name = _study_name(function, options.name)
        self.grid = Grid(options.grid, options.where)
        self.block = (
            None if options.block is None else whole_number(options.block, "block", most=MAX_BLOCK)
        )
        self.steps = Steps(
            function, options.setup, options.steps, self.grid, has_block=bool(self.block)
        )
        self.paired = tuple(sorted(set(_names(options.paired, "paired"))))
        for name in self.paired:
            if name not in self.grid.factors:
                raise StudyError(
                    f"`paired` names {name!r}, which is not a factor."
                    + suggestion(name, self.grid.factors)
                )
        self.volatile = _names(options.volatile, "volatile")
        self.seed = whole_number(options.seed, "seed", least=0, most=math.inf)
        self.threads = whole_number(options.threads, "threads")
        self.give_up_after = whole_number(options.give_up_after, "give_up_after")
        self.precision = _precision(options.precision or {})
        self.replications = self._each("replications", _replications)
        self.gpus = self._each("gpus", _gpus)
        self.timeouts = self._each("timeout", _timeout)

    def stream(self, configuration: Configuration) -> bytes:
        return stream_of(self.seed, self.key_without(self.paired, configuration))

    @cached_property
    def all_paired(self) -> list[str]:
        """The `paired` factors, and those whose levels share the values of a step."""
        return sorted({*self.paired, *self.steps.shared_across(self.grid.factors)})

    def key_without(self, factors: Container[str], configuration: Configuration) -> str:
        levels = self.grid.levels
        return self.grid.key([at for at in configuration if levels[at].factor not in factors])

    def family_key(self, configuration: Configuration) -> str:
        """Configurations that can share a step's values have the same one."""
        return self.key_without(self._within_family, configuration)

    @cached_property
    def _within_family(self) -> set[str]:
        steps = self.steps.repeated.values()
        return {name for step in steps for name in self.grid.factors if name not in step.factors}

    def _each(self, option: str, check: Callable[[Any], Any]) -> list[Any]:
        given = getattr(self.options, option)
        if not callable(given):
            return [check(given)] * len(self.grid.configurations)
        evaluate, values = self.grid.bind(given, option), []
        for configuration in self.grid.configurations:
            try:
                values.append(check(evaluate(configuration)))
            except StudyError as error:
                labels = describe(self.grid.labels(configuration))
                raise StudyError(f"For {labels}: {error}") from None
        return values


def whole_number(value: Any, option: str, *, least: int = 1, most: float = 10**12) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value % 1 != 0 or not least <= value <= most:
        limits = f"from {least} to {most:,}" if most < math.inf else f"of {least} or more"
        raise StudyError(f"`{option}` must be a whole number {limits}; got {value!r}.")
    return int(value)


def seconds(value: Any, option: str) -> float:
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        raise StudyError(f"`{option}` must be a positive number of seconds; got {value!r}.")
    return float(value)


def _replications(value: Any) -> int:
    return whole_number(value, "replications", least=0, most=MAX_REPLICATIONS)


def _gpus(value: Any) -> float:
    gpus = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (gpus == 0 or 0.01 <= gpus <= 1 or (gpus > 1 and gpus.is_integer())):
        raise StudyError(
            f"`gpus` must be 0, a fraction from 0.01 to 1 or a whole number; got {value!r}."
        )
    return gpus


def _timeout(value: Any) -> float | None:
    return None if value is None else seconds(value, "timeout")


def _names(names: Any, option: str) -> tuple[str, ...]:
    if not isinstance(names, Iterable | None):
        raise StudyError(f"`{option}` must be a name or a list of names; got {names!r}.")
    return (names,) if isinstance(names, str) else tuple(names or ())


def _precision(precision: Any) -> Precision:
    if not isinstance(precision, Mapping) or not all(
        isinstance(name, str) and isinstance(rule, Rate | Mean) for name, rule in precision.items()
    ):
        raise StudyError(
            "`precision` maps an output's name to a rule, as in "
            f"{{'pvalue': sstudy.Rate(alpha=0.05, mcse=0.005)}}; got {precision!r}."
        )
    return dict(precision)


def _study_name(function: Callable[..., Any], name: str | None) -> str:
    if name is None:
        name = getattr(innermost(function), "__name__", "<lambda>")
    if name == "<lambda>":
        raise StudyError("The study's function has no name of its own; pass name=.")
    is_text = isinstance(name, str) and name.isprintable() and name == name.strip()
    if not is_text or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise StudyError(
            f"`name` must be 1 to {MAX_NAME_LENGTH} printable characters, with no space at "
            f"either end; got {name!r:.80}."
        )
    return name
