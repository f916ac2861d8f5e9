"""Prints, as JSON, what the snippet on standard input may not use. The arguments are the listed names.

This runs under the sandbox's own python3, which may be as old as 3.7. It never runs the snippet.
"""

from __future__ import annotations

import ast
import json
import sys
from collections.abc import Iterator

FINDINGS_MAX = 10
FINDING_LENGTH_MAX = 200


def imports(tree: ast.AST) -> Iterator[tuple[int, str, str]]:
    """The line, the dotted name, and what the snippet calls it."""
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield node.lineno, package + alias.name, alias.asname or alias.name


def meanings(node: ast.AST, imported: list[tuple[int, str, str]]) -> set[str]:
    """The dotted names that an expression may stand for."""
    if isinstance(node, ast.Attribute):
        return {f"{owner}.{node.attr}" for owner in meanings(node.value, imported)}
    if not isinstance(node, ast.Name):
        return set()
    named = {name for _, name, local in imported if local == node.id}
    starred = {name[:-1] + node.id for _, name, local in imported if local == "*"}
    return (named or {node.id}) | starred


def uses(tree: ast.AST) -> Iterator[tuple[int, str]]:
    imported = list(imports(tree))
    for line, name, _ in imported:
        yield line, name
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            for name in meanings(node.func, imported):
                # A method of the snippet's own variable `socket` is no use of that module.
                if "." not in name or any(name.split(".")[0] == m.split(".")[0] for _, m, _ in imported):
                    yield node.lineno, name


def findings(source: str, listed: list[str]) -> list[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        return [f"line {error.lineno} is not valid Python ({error.msg})"]
    found = {
        (line, entry)
        for line, name in uses(tree)
        for entry in listed
        if f"{name}.".startswith((f"{entry}.", f"builtins.{entry}."))
    }
    return [f"line {line} uses {entry}" for line, entry in sorted(found)]


if __name__ == "__main__":
    refused = findings(sys.stdin.buffer.read().decode(), sys.argv[1:])
    print(json.dumps([finding[:FINDING_LENGTH_MAX] for finding in refused[:FINDINGS_MAX]], indent=0))
