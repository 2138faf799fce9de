"""Where a secret may go, and a secret as the broker holds it."""

import re
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson

from broker.errors import BrokerError
from broker.hosts import Origin, parse_bound_host

if TYPE_CHECKING:  # It would bring SQLAlchemy into every command.
    from vault.records import Record

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_QUERY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
# Swapping a value into one of these would change where a request goes or where it ends.
_FRAMING_HEADERS = re.compile(r"host|content-length|transfer-encoding|connection|upgrade|expect|proxy-.*")
_RATE = re.compile(r"([1-9][0-9]{0,5}|1000000)/(second|minute|hour|day)")
_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_LAST_MOMENT = 253_402_214_400  # in the year 9999


def parse_rate(rate: str) -> tuple[int, int]:
    """So many uses in so many seconds."""
    match = _RATE.fullmatch(rate)
    if not match:
        raise BrokerError("--rate-limit is COUNT/second, /minute, /hour or /day, up to 1000000, or none")
    return int(match[1]), _PERIODS[match[2]]


def with_default_port(host: str, port: int) -> str:
    return host if re.search(r":[0-9]+$", host) else f"{host}:{port}"


def state_document(name: str) -> str:
    """The sealed document where a secret's kind keeps what all brokers share. It goes with the secret."""
    return f"state of {name}"


@dataclass(frozen=True)
class Pin:
    """A command that gets the value itself, with the program that it meant when the admin pinned it."""

    pattern: str
    path: str
    digest: str


@dataclass(frozen=True)
class Consent:
    """A person's lasting yes to a reference in a project's env file."""

    project: str
    variable: str
    command: str = ""  # as a person reads it; empty if the yes was for a placeholder
    digest: str = ""  # of that command, with all that it was given


@dataclass(frozen=True)
class Binding:
    hosts: tuple[str, ...] = ()
    header: str | None = None
    query: str | None = None
    also_in: tuple[str, ...] = ()  # further headers, for a service whose clients disagree
    used_by: tuple[str, ...] = ()
    access: str | None = None  # for aws: a limit on operations, or None for none
    pins: tuple[Pin, ...] = ()
    inject_as: str | None = None  # "file", or None for a variable
    variable: str | None = None  # what the child sees, if not the secret's name
    project: str | None = None  # the project that it was imported for; see importing/projects.py
    source: str | None = None  # what it was imported from: in a project, the file's path there
    consents: tuple[Consent, ...] = field(default=(), compare=False)  # One more changes no running lease.
    expires: int | None = None  # in seconds since 1970
    rate: str | None = None  # such as 100/minute
    # ssh-key
    host_keys: tuple[str, ...] = ()  # each `HOST:PORT TYPE BASE64`
    signs_commits: bool = False
    public_key: str | None = None  # from the value
    # postgres: from the value, as its host is
    role: str | None = None
    database: str | None = None
    # oauth
    token_url: str | None = None
    client_id: str | None = None
    client_auth: str | None = None  # "body", or else HTTP Basic
    scopes: tuple[str, ...] = ()
    token_params: tuple[str, ...] = ()  # each NAME=VALUE
    grant: str | None = None  # from the value
    # github-app
    app_id: str | None = None
    installation: int | None = None
    repositories: tuple[str, ...] = ()
    permissions: tuple[str, ...] = ()  # each NAME=LEVEL
    api_url: str | None = None

    def __post_init__(self) -> None:
        if self.rate:
            parse_rate(self.rate)
        if self.expires is not None and not 0 < self.expires < _LAST_MOMENT:
            raise BrokerError("--expires must lie between the years 1970 and 9999")
        if self.inject_as not in (None, "file"):
            raise BrokerError(f"--inject-as is env or file, not {self.inject_as!r}")
        if self.access not in (None, "ask-writes", "read-only"):
            raise BrokerError(f"--access is full, ask-writes or read-only, not {self.access!r}")
        if self.header and self.query:
            raise BrokerError("a secret travels in one place: give --header or --query, not both")
        for header in filter(None, (self.header, *self.also_in)):
            if not _HEADER_NAME.fullmatch(header) or _FRAMING_HEADERS.fullmatch(header.lower()):
                raise BrokerError(f"{header!r} is not a header that can carry a secret; give its name alone")
        if self.query and not _QUERY_NAME.fullmatch(self.query):
            raise BrokerError(f"{self.query!r} is not the name of a query parameter")

    @cached_property
    def origins(self) -> tuple[Origin, ...]:
        return tuple(parse_bound_host(host) for host in self.hosts)

    @property
    def endpoint(self) -> Origin | None:
        """The first host that is not a pattern."""
        return next((origin for origin in self.origins if "*" not in origin.host), None)

    @property
    def programs(self) -> set[str]:
        """Those that get the secret without -s."""
        return {*self.used_by, *(pin.path.rpartition("/")[2] for pin in self.pins)}

    def covers(self, origin: Origin) -> bool:
        return any(bound.covers(origin) for bound in self.origins)

    def means_the_same(self, other: "Binding") -> bool:
        """For a secret that is already lent: who gets it, and under which variable, no longer matters."""
        return replace(other, variable=self.variable, used_by=self.used_by, pins=self.pins) == self

    def changed(self, changes: dict[str, Any]) -> "Binding":
        """This binding with some fields replaced. Naming a new place drops the old one."""
        fields = asdict(self)
        if "header" in changes or "query" in changes:
            fields.update(header=None, query=None, also_in=())
        fields.update(changes)
        if fields["access"] == "full":
            fields["access"] = None
        if fields["inject_as"] == "env":
            fields["inject_as"] = None
        for name in ("expires", "rate", "installation", "api_url"):  # 0 or an empty text takes these back.
            fields[name] = fields[name] or None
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
        frozen["pins"] = tuple(Pin(**pin) for pin in fields.get("pins", ()))
        frozen["consents"] = tuple(Consent(**consent) for consent in fields.get("consents", ()))
        return cls(**frozen)

    def to_json(self) -> str:
        stated = {name: item for name in self.__dataclass_fields__ if (item := getattr(self, name))}
        return orjson.dumps(stated).decode()


@dataclass(frozen=True)
class Secret:
    name: str
    kind: str
    version: int
    created: int
    binding: Binding
    value: bytes = field(repr=False)
    # What its kind keeps from one lease to the next, such as sessions. It goes when this version does.
    memory: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def from_record(cls, record: "Record") -> "Secret":
        binding = Binding.from_fields(orjson.loads(record.binding))
        return cls(record.name, record.kind, record.version, record.created, binding, record.value)

    @property
    def variable(self) -> str:
        """The variable that the child sees."""
        return self.binding.variable or self.name

    def seen_as(self, variable: str) -> "Secret":
        """For one command, whose env file refers to it under another variable."""
        if variable == self.variable:
            return self
        return replace(self, binding=replace(self.binding, variable=variable))

    def describe(self) -> dict[str, Any]:
        """Everything but the value."""
        facts = {"name": self.name, "kind": self.kind, "version": self.version, "created": self.created}
        return facts | asdict(self.binding)
