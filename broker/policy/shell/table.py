"""Loads the table of programs from `tables/*.toml`. docs/shell.md describes its keys."""

import re
import tomllib
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from broker.policy.shell.model import Safety


@dataclass(frozen=True, slots=True)
class Flag:
    roles: tuple[str, ...]  # one for each value that it takes
    optional: bool  # a value counts only when attached: `--color=auto`, `-U3`


@dataclass(frozen=True, slots=True)
class Program:
    flags: dict[str, Flag]
    safety: Safety = Safety.READ_ONLY
    operands: str = ""
    default: str = ""
    recursive: bool = False
    any_flags: bool = False
    flags_first: bool = False
    shares_flags: bool = False
    runs: str = ""
    prints: str = ""
    when: tuple[tuple[list[set[str]], dict[str, Any]], ...] = ()

    def given(self, flags: set[str]) -> "Program":
        """The entry as these flags alter it."""
        program = self
        for triggers, changes in self.when:
            if any(trigger <= flags for trigger in triggers):
                program = replace(program, **changes)
        return program


@dataclass(frozen=True, slots=True)
class _Table:
    entries: dict[str, dict[str, Any]]
    flag_sets: dict[str, str]
    patterns: dict[str, str]
    parents: frozenset[str]


@cache
def table() -> _Table:
    from importlib.resources import files  # slow to import, and most processes never judge a command

    entries: dict[str, dict[str, Any]] = {}
    flag_sets: dict[str, str] = {}
    patterns: dict[str, str] = {}
    for file in (files("broker.policy.shell") / "tables").iterdir():
        if file.name.endswith(".toml"):
            content = tomllib.loads(file.read_text(encoding="utf-8"))
            flag_sets |= content.pop("flag-sets", {})
            patterns |= content.pop("patterns", {})
            entries |= {name: entry for key, entry in content.items() for name in _names(key)}
    parents = {name[: space.start()] for name in entries for space in re.finditer(" ", name)}
    for parent in parents:
        entries.setdefault(parent, {"safety": "unknown"})
    return _Table(entries, flag_sets, patterns, frozenset(parents))


def _names(key: str) -> list[str]:
    """`npm ls|list` stands for two entries."""
    names = [""]
    for choices in key.split():
        names = [f"{name} {choice}".lstrip() for name in names for choice in choices.split("|")]
    return names


def look_up(name: str) -> Program | None:
    return _build(name) if name in table().entries else None


@cache
def _build(name: str) -> Program:
    entry = _typed(table().entries[name])
    flags = _flags(entry.pop("flags", ""))
    parent = look_up(name.rpartition(" ")[0])
    if parent and parent.shares_flags:
        flags = parent.flags | flags
        entry["shares_flags"] = True
    when = tuple(
        ([set(trigger.split("+")) for trigger in key.split()], _typed(changes))
        for key, changes in entry.pop("when", {}).items()
    )
    return Program(flags, when=when, **entry)


def _typed(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: Safety(value) if key == "safety" else value for key, value in entry.items()}


def _flags(spelling: str) -> dict[str, Flag]:
    flags: dict[str, Flag] = {}
    for item in spelling.split():
        if item.startswith("@"):
            flags |= _flags(table().flag_sets[item[1:]])
            continue
        name, takes_value, roles = item.removesuffix("?").partition("=")
        flags[name] = Flag(tuple((roles or "text").split(",")) if takes_value else (), item.endswith("?"))
    return flags


def fits(pattern: str, text: str) -> bool:
    return _compiled(pattern).fullmatch(text) is not None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(table().patterns[pattern], re.VERBOSE | re.DOTALL | re.ASCII)
