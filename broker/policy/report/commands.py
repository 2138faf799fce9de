"""The intent of a command, and the rules that would allow it. What is known of each is in commands.toml."""

import pkgutil
import posixpath
import re
import shlex
import tomllib
from functools import lru_cache
from typing import Any

from broker.policy.report.intent import Intent, Risk, folded
from broker.policy.rules import Rule
from broker.policy.shell.model import Safety
from broker.policy.shell.options import read_arguments
from broker.policy.shell.table import look_up, table
from broker.policy.shell.values import Value

_DATA = tomllib.loads((pkgutil.get_data("broker.policy.report", "commands.toml") or b"").decode())
LOW_RISK: dict[str, dict[str, Any]] = _DATA["low"]
_RISKS = dict.fromkeys(LOW_RISK, Risk.LOW) | {
    name: risk for risk in Risk for name in _DATA["held"].get(risk.label, ())
}
_ENTRIES = {*_RISKS, *_DATA["named-by-next"]}
_STARTS = {name[: end.start()] for name in _ENTRIES for end in re.finditer(" |$", name)}
_NAME = re.compile(r"[A-Za-z][\w:.-]{0,40}")


@lru_cache(maxsize=4096)
def command_intent(words: tuple[str, ...]) -> Intent:
    program = posixpath.basename(words[0])
    entry = look_up(program) if " " not in program else None
    if "/" in words[0] and not (entry or program in _STARTS):
        return Intent(folded(shlex.quote(words[0])), Risk.OPEN_ENDED)
    reading = read_arguments(program, entry, [*map(Value, words[1:])]) if entry else None
    name = _leading_words(reading.aliases[-1] if reading and reading.aliases else (program, *words[1:]))
    starts = (shlex.join(name[:length]) for length in range(len(name), 0, -1))
    known = next((start for start in starts if start in _RISKS), "")
    risk = _RISKS.get(known, Risk.UNKNOWN)
    if reading and reading.program.safety is Safety.PROJECT_SCRIPT:
        risk = Risk.PROJECT_CODE
    return Intent(known if risk is Risk.LOW else folded(shlex.join(name)), risk, known)


def _leading_words(words: tuple[str, ...]) -> list[str]:
    """The program and its subcommands. Files, branches and numbers come after these, and are left out."""
    name = [words[0]]
    for word in words[1:]:
        so_far = shlex.join(name)
        takes_name = so_far in table().parents or so_far in _DATA["named-by-next"]
        if not (f"{so_far} {word}" in _STARTS or (takes_name and _NAME.fullmatch(word))):
            break
        name.append(word)
    return name


def command_rules(command: str) -> list[Rule]:
    """One for each form. Naming the harmless options is safe where a list of harmful ones would have gaps."""
    entry = LOW_RISK[command]
    closed = ["-*"] if "forms" in entry else []
    starts = [f"{command} {form}".strip() for form in entry.get("forms", [""])]
    unwanted = [*closed, *entry.get("exclude", ())]
    return [
        Rule("allow", "shell", (f"{start} *",), exclude=tuple(f"{start} * {word}" for word in unwanted))
        for start in starts
    ]
