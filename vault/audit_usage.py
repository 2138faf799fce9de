"""Counting the uses of secrets and hosts in audit records. No I/O."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from vault.audit_query import fields_of

HOUR_MS = 3_600_000
# These name secrets without using them.
_NOT_USES = ("admin", "lease", "thread")


class Usage:
    def __init__(self, rows: Iterable[Sequence[Any]]) -> None:
        """From rows of (at, event, body)."""
        self.hourly: Counter[tuple[int, str, str]] = Counter()  # by hour since 1970, "secret" or "host", name
        self.latest: dict[str, int] = {}  # by secret
        for at, event, body in rows:
            if event not in _NOT_USES and isinstance(at, int):
                self._add(at, fields_of(body))

    def _add(self, at: int, fields: dict[str, Any]) -> None:
        if fields.get("decision") != "allow":
            return
        secrets = fields.get("secrets")
        for name in map(str, secrets if isinstance(secrets, list) else ()):
            self.hourly[at // HOUR_MS, "secret", name] += 1
            self.latest[name] = at
        if host := fields.get("host"):
            self.hourly[at // HOUR_MS, "host", str(host)] += 1
