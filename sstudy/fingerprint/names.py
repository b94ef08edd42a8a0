"""The names that a function's code mentions, in its instructions and inside its strings."""

import dis
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType, FunctionType

from sstudy.fingerprint.origins import imported_names
from sstudy.fingerprint.syntax import nested_code

DYNAMIC_ACCESS = frozenset({"getattr", "vars", "__dict__", "attrgetter", "getmembers"})
_SET_BUILDERS = frozenset({"BUILD_SET", "set", "frozenset"})
_EXPRESSION = re.compile(r"[~(@<>=]")
_DOTTED_NAME = re.compile(r"(?<![\w.])([@=] ?)?([^\W\d]\w*(?:\.\w+)*)(\()?")
_LONGEST_EXPRESSION = 100_000


@dataclass
class CodeNames:
    globals: dict[str, set[str]] = field(default_factory=dict)
    """For each global, the fields that are read of it: ".a", "['a']", or "" for the whole."""
    attributes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    """Its strings, without docstrings."""
    inspected: set[str] = field(default_factory=set)
    """The variables whose attributes it reads by a computed name; "" for any other value."""
    builds_sets: bool = False


def names_in(function: FunctionType) -> CodeNames:
    names = CodeNames()
    for code in nested_code(function.__code__):
        _read_instructions(code, function.__globals__.get("__package__"), names)
        names.attributes.update(code.co_names)
    if not {"import_module", "__import__"}.isdisjoint(names.attributes):
        names.imports |= names.texts
    return names


def names_in_expressions(texts: Iterable[str]) -> tuple[set[str], set[str]]:
    """Return the dotted names that strings such as formulas surely look up, and those they may.

    >>> surely, maybe = names_in_expressions(["y ~ bs(x, df=DF)", "pvalue"])
    >>> sorted(surely), sorted(maybe)
    (['DF', 'bs'], ['df', 'x', 'y'])
    """
    surely: set[str] = set()
    maybe: set[str] = set()
    for text in texts:
        if len(text) <= _LONGEST_EXPRESSION and _EXPRESSION.search(text):
            for marker, name, call in _DOTTED_NAME.findall(text):
                (surely if marker or call else maybe).add(name)
    return surely, maybe - surely


def _read_instructions(code: CodeType, package: str | None, names: CodeNames) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for at, step in enumerate(steps):
        names.builds_sets |= step.opname in _SET_BUILDERS
        if (
            step.opname.startswith("LOAD_")
            and step.opname != "LOAD_CONST"
            and step.argval in DYNAMIC_ACCESS
        ):
            argument = steps[at + 1].argval if step.argval == "getattr" else ""
            names.inspected.add(argument[0] if isinstance(argument, tuple) else str(argument))
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            names.globals.setdefault(step.argval, set()).add(_field_read(steps[at + 1 : at + 3]))
            names.builds_sets |= step.argval in _SET_BUILDERS
        elif step.opname == "IMPORT_NAME":
            level, members = steps[at - 2].argval, steps[at - 1].argval or ()
            names.imports.update(imported_names(step.argval, members, level, package))
        elif step.opname == "LOAD_CONST":
            is_several = isinstance(step.argval, tuple | frozenset)
            constants = step.argval if is_several else [step.argval]
            names.texts.update(text for text in constants if isinstance(text, str))


def _field_read(following: list[dis.Instruction]) -> str:
    match [(step.opname, step.argval) for step in following]:
        case [("LOAD_ATTR" | "LOAD_METHOD", attribute), *_]:
            return f".{attribute}"
        case [("LOAD_CONST", str(key)), (operation, _)]:
            is_subscript = operation == "BINARY_SUBSCR" or following[1].argrepr == "[]"
            return f"[{key!r}]" if is_subscript else ""
    return ""
