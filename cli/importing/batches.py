"""Secrets on their way into the vault, grouped by where they were found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from broker.importing.classifying import Candidate
from broker.importing.references import listed
from cli import output
from cli.admin import Admin


@dataclass(eq=False)
class Batch:
    label: str
    candidates: list[Candidate]
    project: str | None = None
    source: str | None = None
    # Given each candidate's name in the vault, what a person can still do about the plaintext.
    advice: Callable[[Sequence[str]], str] = lambda _names: "delete it there"
    names: list[str] = field(default_factory=list)  # once it is stored

    @property
    def summary(self) -> str:
        return listed(candidate.variable for candidate in self.candidates)


def store(admin: Admin, batches: Sequence[Batch]) -> None:
    """All of them or none. When this returns, the broker has read each value back from the vault."""
    items = [_item(batch, candidate) for batch in batches for candidate in batch.candidates]
    outcomes = admin.post("/importing", {"items": items})
    names = (name for name, _ in outcomes)
    for batch in batches:
        batch.names = [next(names) for _ in batch.candidates]
    for change, verb in (("new", "Stored"), ("changed", "Updated"), ("unchanged", "Already had")):
        if some := [name for name, outcome in outcomes if outcome == change]:
            output.say(f"{verb} {output.counted(len(some), 'secret')}: {listed(some, 10)}.")


def treatment(candidate: Candidate, imported_before: set[str]) -> tuple[str, str]:
    """What it becomes, and where it may go."""
    if candidate.variable in imported_before and not candidate.changes:
        return "secret, replacing the stored value", "where it went before"
    if not candidate.is_brokered:
        return "secret, no host", candidate.note or "a command that a person approves"
    hosts = ", ".join(candidate.wanted_binding.hosts)
    return "brokered secret", hosts or f"its {candidate.kind} servers"


def _item(batch: Batch, candidate: Candidate) -> dict[str, Any]:
    binding = orjson.loads(candidate.binding.to_json()) | {"project": batch.project, "source": batch.source}
    return {
        "variable": candidate.variable,
        "value": candidate.value,
        "kind": candidate.kind,
        "binding": binding,
        "changes": candidate.changes or None,
    }
