"""Digests of code that ignore comments, formatting, docstrings and the Python version."""

import __future__

import ast
import linecache
import os
import tokenize
import warnings
from collections.abc import Collection, Iterator
from functools import lru_cache
from hashlib import blake2b
from types import CodeType

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "type_ignores", "returns", "annotation"}


def digest_of(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def source_of(filename: str) -> str:
    """Return the text of a file or of a notebook cell, or "" if there is none."""
    if os.path.isfile(filename):
        with tokenize.open(filename) as file:
            return file.read()
    return "".join(linecache.getlines(filename))


def code_digest(code: CodeType) -> str:
    """Return the digest of a function's parameters and body.

    Source counts only if it compiles to this very code, since the file may have been edited
    after it was imported. Otherwise the bytecode stands in, which another Python changes.
    """
    function = _definition_of(code)
    return _function_digest(function) if function else _bytecode_digest(code)


def wrapping_of(code: CodeType, names: Collection[str]) -> tuple[str, set[str]]:
    """Return the digest of a function's decorators and of assignments to `names`; and their names.

    They hold the options that a library's wrapper was given, such as a compiler's signature.
    """
    function = _definition_of(code)
    if function is None:
        return "", set()
    expressions = list(getattr(function, "decorator_list", []))
    for statement in _statements(source_of(code.co_filename)) if names else ():
        match statement:
            case ast.Assign([ast.Name(name)], value) if name in names:
                expressions.append(value)
    used = {n.id for root in expressions for n in ast.walk(root) if isinstance(n, ast.Name)}
    return digest_of(_essence(expressions)), used


def _definition_of(code: CodeType) -> _Function | None:
    key, source = (code.co_name, _bytecode_digest(code)), source_of(code.co_filename)
    flags = code.co_flags & __future__.annotations.compiler_flag
    # Notebooks compile a cell statement by statement, which gives other bytecode.
    for by_statement in (False, True):
        definitions = _definitions(source, flags, by_statement=by_statement)
        if found := definitions.get(key) or definitions.get(("", key[1])):
            return found
    return None


@lru_cache(maxsize=16)
def _statements(source: str) -> list[ast.stmt]:
    return parse(source).body


def module_digest(source: str) -> str:
    return digest_of(_essence(parse(source)))


def parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@lru_cache(maxsize=512)
def _definitions(
    source: str, flags: int, *, by_statement: bool
) -> dict[tuple[str, str], _Function]:
    """Return the functions in `source` by their name, or "", and the digest of their bytecode."""
    try:
        tree = parse(source)
        # A made-up line number ties each code object to its node, even among lambdas on a line.
        functions = dict(enumerate((n for n in ast.walk(tree) if isinstance(n, _Function)), 10**7))
        for line, function in functions.items():
            for node in [function, *getattr(function, "decorator_list", [])]:
                node.lineno = node.end_lineno = line
                node.col_offset = node.end_col_offset = 0
        units = [ast.Module([statement], []) for statement in tree.body] if by_statement else [tree]
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        with warnings.catch_warnings(action="ignore"):
            compiled = [
                compile(unit, "<study>", "exec", flags, dont_inherit=True) for unit in units
            ]
    except SyntaxError:
        return {}
    return {
        (name, _bytecode_digest(code)): functions[code.co_firstlineno]
        for unit in compiled
        for code in nested_code(unit)
        if code.co_firstlineno in functions
        for name in (code.co_name, "")
    }


def _function_digest(function: _Function) -> str:
    # Defaults and decorators have been evaluated, and the fingerprint takes their values.
    parameters = [
        (field, _essence(value))
        for field, value in ast.iter_fields(function.args)
        if "defaults" not in field
    ]
    return digest_of(parameters, _essence(function.body))


def _essence(node: object) -> object:
    """Reduce a syntax tree to nested tuples, without the fields that Python versions add."""
    if isinstance(node, list):
        return [_essence(child) for child in node if not _is_inert(child)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        pieces = [piece for piece in node.values if getattr(piece, "value", None) != ""]
        return "JoinedStr", _essence(pieces)
    if isinstance(node, ast.AST):
        fields = [
            (field, _essence(value))
            for field, value in ast.iter_fields(node)
            if field not in _IGNORED_FIELDS and value is not None and value != []
        ]
        return type(node).__name__, fields
    return node


def _is_inert(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode_digest(code: CodeType) -> str:
    return digest_of(
        code.co_code,
        code.co_exceptiontable,
        [_constant(constant) for constant in code.co_consts],
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
    )


def _constant(constant: object) -> object:
    if isinstance(constant, CodeType):
        return _bytecode_digest(constant)
    return sorted(map(ascii, constant)) if isinstance(constant, frozenset) else ascii(constant)
