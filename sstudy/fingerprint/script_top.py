"""Whether the top of a script can have left anything that a new interpreter would lack."""

import ast
import sys

from sstudy.fingerprint.parts import Fingerprinter
from sstudy.fingerprint.syntax import parse, source_of

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def only_defines(fingerprinter: Fingerprinter) -> bool:
    """Say whether, up to its run, it only imports, defines and assigns, and fills no cache."""
    files = {fingerprinter.home_file, getattr(sys.modules["__main__"], "__file__", None)}
    caches = (getattr(name.value, "cache_info", None) for name in fingerprinter.reached.values())
    if None in files or any(info().currsize for info in caches if callable(info)):
        return False
    return all(_only_defines(parse(source_of(str(file))).body) for file in files)


def _only_defines(statements: list[ast.stmt]) -> bool:
    for statement in statements:
        match statement:
            case ast.If(body=body) if statement is statements[-1]:
                return _only_defines(body)
            case _ if isinstance(statement, _DEFINITIONS):
                continue
            case _ if any(getattr(node, "attr", "") == "run" for node in ast.walk(statement)):
                return True
            case ast.Expr(ast.Constant()) | ast.Assign([ast.Name()]) | ast.AnnAssign(ast.Name()):
                continue
        return False
    return True
