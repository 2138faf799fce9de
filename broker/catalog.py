"""The current version of every secret, in memory, so that no request waits on the database."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from broker.binding import Secret
from broker.errors import BrokerError
from vault.errors import Damaged
from vault.records import Record
from vault.secrets import unknown

_RECOGNISABLE_BYTES = 16


class Catalog:
    def __init__(self, records: Mapping[str, Record | Damaged]) -> None:
        self._secrets: dict[str, Secret] = {}
        self._unreadable: dict[str, str] = {}
        self._long_values: dict[str, str] = {}
        self._by_program: defaultdict[str, set[str]] = defaultdict(set)
        self._by_project: defaultdict[str | None, set[str]] = defaultdict(set)
        self._by_variable: defaultdict[tuple[str | None, str], dict[str | None, str]] = defaultdict(dict)
        for name, record in records.items():
            try:
                if isinstance(record, Damaged):
                    raise record
                self.put(name, Secret.from_record(record))
            except (Damaged, BrokerError) as error:
                self._unreadable[name] = str(error)

    def names(self) -> list[str]:
        return sorted([*self._secrets, *self._unreadable])

    def readable(self) -> list[Secret]:
        return [self._secrets[name] for name in sorted(self._secrets)]

    def find(self, name: str) -> Secret | None:
        return self._secrets.get(name)

    def get(self, name: str) -> Secret:
        if name in self._unreadable:
            raise BrokerError(self._unreadable[name])
        if name not in self._secrets:
            raise unknown(name)
        return self._secrets[name]

    def used_by(self, program: str) -> list[Secret]:
        return [self._secrets[name] for name in sorted(self._by_program.get(program, ()))]

    def of_project(self, project: str) -> list[Secret]:
        return list(filter(None, map(self.find, sorted(self._by_project.get(project, ())))))

    def meant_in(self, project: str, name: str, source: str = ".env") -> str:
        """A name means itself, unless that is another project's and this one has its own for the variable."""
        named = self.find(name)
        if named and named.binding.project in (None, project):
            return name
        own = self._by_variable.get((project, name), {})
        return own.get(source) or min(own.values(), default=name)

    def recognisable_values(self) -> Iterable[str]:
        """For redaction. Short ones are left out, or a redacted guess would confirm a weak password."""
        return self._long_values.values()

    def describe(self, name: str) -> dict[str, Any]:
        if name in self._unreadable:
            return {"name": name, "problem": self._unreadable[name]}
        return self.get(name).describe()

    def put(self, name: str, secret: Secret | None) -> None:
        """None removes it."""
        self._unreadable.pop(name, None)
        self._long_values.pop(name, None)
        if old := self._secrets.pop(name, None):
            self._by_project[old.binding.project].discard(name)
            self._by_variable[old.binding.project, old.variable].pop(old.binding.source, None)
            for program in old.binding.programs:
                self._by_program[program].discard(name)
        if secret:
            self._secrets[name] = secret
            self._by_project[secret.binding.project].add(name)
            self._by_variable[secret.binding.project, secret.variable][secret.binding.source] = name
            if len(secret.value) >= _RECOGNISABLE_BYTES:
                self._long_values[name] = secret.value.decode(errors="replace")
            for program in secret.binding.programs:
                self._by_program[program].add(name)
