"""What a file of variables says, whatever its format, with the place of each value in its text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

SCHEME = "fb://"


@dataclass(frozen=True, slots=True)
class Entry:
    variable: str
    value: str = field(repr=False)
    line: int
    start: int = 0  # of the value as it is spelled, with any quotes
    end: int = 0
    declared: str = ""  # "secret" or "setting", if a comment says so

    @property
    def reference(self) -> str | None:
        """The name of the secret that stands for the value."""
        return self.value.removeprefix(SCHEME) if self.value.startswith(SCHEME) else None


class Problem(NamedTuple):
    """Lines that cannot be read. It quotes nothing of them: even a name may be a piece of a value."""

    first: int
    last: int
    why: str

    def __str__(self) -> str:
        lines = f"line {self.first}" if self.first == self.last else f"lines {self.first}-{self.last}"
        return f"{lines} cannot be read: {self.why}"


@dataclass(frozen=True, repr=False)
class Document:
    text: str
    entries: list[Entry]
    problems: list[Problem]
    # How to write a value where another was spelled so.
    spell: Callable[[str, str], str]
    commented_out: list[Entry] = field(default_factory=list)
    byte_order_mark: str = ""

    @cached_property
    def effective(self) -> dict[str, Entry]:
        """Of several lines for one variable, the last counts."""
        return {entry.variable: entry for entry in self.entries}

    def rewritten(self, values: Mapping[Entry, str]) -> bytes:
        """The file with these entries' values changed, and every other byte as it was."""
        pieces, position = [self.byte_order_mark], 0
        for entry in sorted(values, key=lambda one: one.start):
            spelled = self.spell(values[entry], self.text[entry.start : entry.end])
            pieces += [self.text[position : entry.start], spelled]
            position = entry.end
        return "".join([*pieces, self.text[position:]]).encode()
