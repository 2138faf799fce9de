"""Where a secret may go, and a secret as the broker holds it."""

import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import orjson

from broker.errors import BrokerError
from broker.hosts import Origin, parse_bound_host
from vault.records import Record

_HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_QUERY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
# Swapping a value into one of these would change where a request goes or where it ends.
_FRAMING_HEADERS = re.compile(r"host|content-length|transfer-encoding|connection|upgrade|expect|proxy-.*")


@dataclass(frozen=True)
class Binding:
    hosts: tuple[str, ...] = ()
    header: str | None = None
    query: str | None = None
    used_by: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.header and self.query:
            raise BrokerError("a secret travels in one place: give --header or --query, not both")
        if self.header and (
            not _HEADER_NAME.fullmatch(self.header) or _FRAMING_HEADERS.fullmatch(self.header.lower())
        ):
            raise BrokerError(f"{self.header!r} is not a header that can carry a secret; give its name alone")
        if self.query and not _QUERY_NAME.fullmatch(self.query):
            raise BrokerError(f"{self.query!r} is not the name of a query parameter")

    @cached_property
    def origins(self) -> tuple[Origin, ...]:
        return tuple(parse_bound_host(host) for host in self.hosts)

    def covers(self, origin: Origin) -> bool:
        return any(bound.covers(origin) for bound in self.origins)

    def changed(self, changes: dict[str, Any]) -> "Binding":
        """This binding with some fields replaced. Naming a new place drops the old one."""
        fields = asdict(self)
        if "header" in changes or "query" in changes:
            fields.update(header=None, query=None)
        fields.update(changes)
        fields["hosts"] = list(dict.fromkeys(str(parse_bound_host(host)) for host in fields["hosts"]))
        return Binding.from_fields(fields)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Binding":
        if unknown := fields.keys() - cls.__dataclass_fields__.keys():
            # Ignoring a limit that this version does not know would widen the binding.
            raise BrokerError(f"a binding has the field {min(unknown)!r}, which needs a newer fb")
        frozen: dict[str, Any] = {
            name: tuple(item) if isinstance(item, list) else item for name, item in fields.items()
        }
        return cls(**frozen)

    def to_json(self) -> str:
        return orjson.dumps({name: item for name, item in asdict(self).items() if item}).decode()


@dataclass(frozen=True)
class Secret:
    name: str
    kind: str
    version: int
    created: int
    binding: Binding
    value: bytes = field(repr=False)

    @classmethod
    def from_record(cls, record: Record) -> "Secret":
        binding = Binding.from_fields(orjson.loads(record.binding))
        return cls(record.name, record.kind, record.version, record.created, binding, record.value)

    def describe(self) -> dict[str, Any]:
        """Everything but the value."""
        facts = {"name": self.name, "kind": self.kind, "version": self.version, "created": self.created}
        return facts | asdict(self.binding)
