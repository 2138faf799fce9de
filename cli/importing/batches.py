"""Secrets on their way into the vault, grouped by where they were found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from broker.importing.classifying import SSH_KEY, Candidate
from broker.importing.references import listed
from cli import output, ssh_keys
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

    note: str = ""  # what a person should know before choosing it

    @property
    def summary(self) -> str:
        return listed(candidate.variable for candidate in self.candidates) + self.note


def store(admin: Admin, batches: Sequence[Batch]) -> None:
    """All of them or none. When this returns, the broker has read each value back from the vault."""
    items = [_item(batch, candidate) for batch in batches for candidate in batch.candidates]
    outcomes = admin.post("/importing", {"items": items})
    names = (name for name, _ in outcomes)
    for batch in batches:
        batch.names = [next(names) for _ in batch.candidates]
    for change, verb in (("new", "Stored"), ("changed", "Updated"), ("unchanged", "Already had")):
        if some := [name for name, outcome in dict(outcomes).items() if outcome == change]:
            output.say(f"{verb} {output.counted(len(some), 'secret')}: {listed(some, 10)}.")
            if change == "changed":
                output.say("`fb secret history NAME` lists the earlier versions, for `fb secret rollback`.")


def treatment(candidate: Candidate, imported_before: Mapping[str, str]) -> tuple[str, str]:
    """What it becomes, and where it may go. `imported_before` has kinds, which a new version keeps."""
    kind_before, again = imported_before.get(candidate.variable), "secret, replacing the stored value"
    if candidate.kind == "postgres" and kind_before in (None, "postgres"):  # Each value names its own host.
        binding = candidate.as_stored()[1]
        return again if kind_before else "brokered secret", f"{binding.hosts[0]}, as {binding.role}"
    if kind_before and not candidate.changes:
        return again, "where it went before"
    if not candidate.is_brokered:
        return "secret, no host", candidate.note or "a command that a person approves"
    hosts = ", ".join(candidate.wanted_binding.hosts)
    return "brokered secret", hosts or f"its {candidate.kind} servers"


def _item(batch: Batch, candidate: Candidate) -> dict[str, Any]:
    binding = orjson.loads(candidate.binding.to_json()) | {"project": batch.project, "source": batch.source}
    value, changes = candidate.value, dict(candidate.changes)
    if candidate.kind == SSH_KEY:
        value = ssh_keys.unlocked(value.encode(), batch.label).decode()
        changes |= {"host_keys": ssh_keys.host_keys(changes["hosts"])} if changes.get("hosts") else {}
    return {
        "variable": candidate.variable,
        "value": value,
        "kind": candidate.kind,
        "binding": binding,
        "changes": changes or None,
    }
