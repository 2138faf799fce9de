"""Codex's `.rules` files. They are Starlark, which is parsed here and never run."""

import ast
import math
import shlex
from itertools import product
from typing import Any

from broker.policy.actions import Effect
from broker.policy.importers.result import Imported, strings
from broker.policy.rules import Rule

MAX_ALTERNATIVES = 256

_EFFECTS: dict[str, Effect] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
_ARGUMENTS = {"pattern", "decision", "justification", "match", "not_match"}


def import_codex(text: str) -> Imported:
    imported = Imported()
    for statement in ast.parse(text).body:
        source = f"line {statement.lineno}"
        try:
            imported.add(source, _prefix_rule(statement))
        except (ValueError, TypeError, KeyError):
            why = (
                f"only prefix_rule with literal, named arguments and {MAX_ALTERNATIVES} forms at most is read"
            )
            imported.skip(source, why, "deny")  # its effect is unknown, so warn
    return imported


def _prefix_rule(statement: ast.stmt) -> Rule:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
            given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
        case _:
            raise ValueError
    choices = [[word] if isinstance(word, str) else strings(word) for word in _listed(given["pattern"])]
    if given.keys() - _ARGUMENTS or not choices or not 0 < math.prod(map(len, choices)) <= MAX_ALTERNATIVES:
        raise ValueError
    return Rule(
        _EFFECTS[given.get("decision", "allow")],
        "shell",
        tuple(f"{shlex.join(words)} *" for words in product(*choices)),
        reason=str(given.get("justification", "")),
        examples=_commands(given.get("match", [])),
        counterexamples=_commands(given.get("not_match", [])),
    )


def _commands(examples: Any) -> tuple[str, ...]:
    return tuple(one if isinstance(one, str) else shlex.join(strings(one)) for one in _listed(examples))


def _listed(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value
