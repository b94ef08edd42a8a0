"""The fingerprint of each of a study's configurations."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from types import FunctionType
from typing import Any

from sstudy.definition.design import Design
from sstudy.definition.grid import Configuration, Level
from sstudy.definition.steps import innermost
from sstudy.errors import StudyError
from sstudy.fingerprint.names import names_in_expressions
from sstudy.fingerprint.origins import package_of
from sstudy.fingerprint.parts import Fingerprinter, Parts, digest_of_name, fingerprint_of
from sstudy.fingerprint.settings import changed_settings, strictness
from sstudy.fingerprint.syntax import code_digest
from sstudy.fingerprint.uses import Rules
from sstudy.fingerprint.values import find_by_name
from sstudy.versions import RULES_PART

_SHELLS = ("IPython", "ipykernel", "traitlets", "pytest", "_pytest")
BUNDLED = ("sstudy_methods", "sstudy_studies")


@dataclass(frozen=True)
class Code:
    """The fingerprint of each configuration, and the parts behind each distinct fingerprint."""

    fingerprints: list[str]
    parts: dict[str, Parts]
    shared: list[str]
    """The parts that do not depend on the configuration."""
    fingerprinter: Fingerprinter


def code_of(design: Design, *, first_release: bool = False) -> Code:
    """Fingerprint the code as it is now; a notebook may have redefined a helper."""
    depends_on, of_factors = design.options.depends_on, None
    if _takes_only_factors(depends_on, design) and not first_release:
        of_factors, depends_on = design.grid.bind(depends_on, "depends_on"), []
    fingerprinter = Fingerprinter(
        design.function, design.steps.functions, _as_list(depends_on), first_release=first_release
    )
    shared = fingerprinter.shared_parts()
    shared |= {RULES_PART: "2", "the seed": str(design.seed)}
    shared |= {"the paired factors": repr(design.paired)}
    shared |= {"the size of a block": str(design.block)} if design.block else {}
    shared |= {f"set-up {name}": "" for name, step in design.steps.steps.items() if step.is_setup}
    shared |= {"'s ".join(key): repr(value) for key, value in changed_settings().items()}
    of_level = {
        at: fingerprinter.level_parts(describe_level(level), level.value)
        for at, level in enumerate(design.grid.levels)
        if level.is_object or _is_expression(level.value, fingerprinter)
    }
    shared |= strictness(lambda module: package_of(module) not in _SHELLS)
    known: dict[tuple[Configuration, str], str] = {}
    code = Code([], {}, sorted(shared), fingerprinter)
    for configuration in design.grid.configurations:
        objects = tuple([at for at in configuration if at in of_level])
        items = (
            [one for one in _as_list(of_factors(configuration)) if one is not None]
            if of_factors
            else []
        )
        if (key := (objects, repr(items))) not in known:
            parts = shared | {k: v for at in objects for k, v in of_level[at].items()}
            parts |= fingerprinter.dependency_parts(items)
            known[key] = fingerprint_of(parts)
            code.parts[known[key]] = parts
        code.fingerprints.append(known[key])
    return code


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _takes_only_factors(given: Any, design: Design) -> bool:
    names = signature(given).parameters.keys() if isinstance(given, FunctionType) else set()
    return bool(names) and names <= set(design.grid.factors)


def describe_level(level: Level) -> str:
    return f"level {level.factor}={level.label!r}"


def edits_since_first_release(stored: Mapping[str, str], now: Code, position: int) -> set[str]:
    """Name those parts that sstudy 1.0.0 stored for a configuration which have changed.

    `now` follows that release's rules. The bundled methods count as the library that they are.
    """
    parts, fingerprinter = now.parts[now.fingerprints[position]], now.fingerprinter

    def is_bundled(part: str) -> bool:
        value = getattr(fingerprinter.reached.get(part), "value", None)
        made_in = getattr(innermost(value) if callable(value) else value, "__module__", None)
        homes = (fingerprinter.home, part.partition(" ")[2], str(made_in))
        return not part.startswith("the seed") and any(h.startswith(BUNDLED) for h in homes)

    return {part for part in stored if parts.get(part) != stored[part] and not is_bundled(part)}


def possible_parts(code: Code) -> Parts:
    """Digest the globals that a formula names, where it may mean columns of the data instead."""
    parts, rules = {}, Rules(code.fingerprinter.origins)
    for description, name in code.fingerprinter.possible_names().items():
        with suppress(StudyError):
            parts[description] = digest_of_name(name, description, rules).digest
    return parts


def redefined_levels(design: Design) -> Iterator[str]:
    """Describe the levels that hold a function or class which has since been defined anew."""
    for level in design.grid.levels:
        if level.is_object:
            held = innermost(level.value) if callable(level.value) else level.value
            held = held if isinstance(held, FunctionType | type) else type(held)
            now = find_by_name(held.__module__, held.__qualname__)
            now = innermost(now) if callable(now) else now
            if now is not held and type(now) is type(held) and _text_of(now) != _text_of(held):
                yield f"{describe_level(level)} holds an earlier definition of {held.__name__}"


def _text_of(definition: Any) -> list[Any]:
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    functions = [member for member in members if isinstance(member, FunctionType)]
    return [(code_digest(one.__code__), repr(one.__defaults__)) for one in functions]


def _is_expression(value: Any, fingerprinter: Fingerprinter) -> bool:
    return type(value) is str and (
        any(names_in_expressions([value])) or fingerprinter.is_function_name(value)
    )
