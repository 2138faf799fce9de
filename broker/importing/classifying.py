"""What a plaintext secret becomes: its kind and its first binding. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from broker.binding import Binding
from broker.credentials.kinds import first_binding, kind_named, settled
from broker.errors import BrokerError
from broker.importing import aws_keys
from broker.importing.entries import Document, Entry
from broker.importing.recognising import is_secret
from broker.policy.urls import split_url
from broker.providers import Provider, Providers

TOKEN = "token"
SSH_KEY = "ssh-key"
MAX_VARIABLE_LENGTH = 96  # so that a project's name fits in front
# The kinds that a value tells by itself.
_KINDS_BY_VALUE = {
    "postgres": re.compile(r"postgres(ql)?(\+\w+)?://"),
    SSH_KEY: re.compile(r"-----BEGIN OPENSSH PRIVATE KEY-----"),
}


@dataclass(frozen=True)
class Candidate:
    """A secret that is about to be stored."""

    variable: str
    value: str = field(repr=False)
    kind: str = TOKEN
    binding: Binding = Binding()  # noqa: RUF009
    # What the admin asked for. Unlike `binding`, it also applies to a secret that was imported before.
    changes: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    entries: tuple[Entry, ...] = ()

    @property
    def wanted_binding(self) -> Binding:
        return kind_named(self.kind).changed(self.binding, self.changes) if self.changes else self.binding

    @property
    def is_brokered(self) -> bool:
        return kind_named(self.kind).is_brokered(self.wanted_binding)

    def as_stored(self) -> tuple[bytes, Binding]:
        """Raises BrokerError if it could not be used with its binding."""
        loan, binding = kind_named(self.kind), self.wanted_binding
        # A file's value is exact. Only a kind with a format of its own reads it.
        given = self.value.encode() if self.kind == TOKEN else loan.from_input(self.value.encode())
        value = loan.tidied(given, binding)
        return value, settled(self.kind, self.variable, value, binding, self.changes)


def classify(
    variable: str, value: str, providers: Providers, neighbours: Mapping[str, str], changes: Mapping[str, Any]
) -> Candidate:
    """`neighbours` are the other variables of its file."""
    kind = next((kind for kind, start in _KINDS_BY_VALUE.items() if start.match(value)), TOKEN)
    if kind != TOKEN:
        candidate = Candidate(variable, value, kind, first_binding(kind, variable, providers), changes)
        # A key's passphrase and its hosts' keys come later, and so the broker checks it.
        return candidate if kind == SSH_KEY and changes.get("hosts") else _if_usable(candidate)
    named = providers.named(variable)
    provider = named or providers.recognising(value)
    if provider is None:
        return _if_usable(Candidate(variable, value, changes=changes))
    if not changes.get("hosts") and (doubt := _doubt_about_host(provider, neighbours)):
        return Candidate(variable, value, note=f"{doubt}; give --host {variable}=HOST")
    # Under another name, the provider's programs would not look for it.
    binding = provider.binding if named else replace(provider.binding, used_by=())
    return _if_usable(Candidate(variable, value, TOKEN, binding, changes))


def candidates_in(
    document: Document, providers: Providers, hosts: Mapping[str, list[str]]
) -> list[Candidate]:
    """Its plaintext secrets. `hosts` are those that the admin gave for some variables."""
    entries = {name: entry for name, entry in document.effective.items() if entry.reference is None}
    values = {name: entry.value for name, entry in entries.items()}
    found = []
    if key := _aws_key(values, providers):
        own = [entries.pop(name) for name in aws_keys.FIELDS if values.get(name)]
        found.append(replace(key, entries=tuple(own)))
    for name, entry in entries.items():
        if is_secret(entry, providers) or (name in hosts and entry.value):
            changes = {"hosts": hosts[name]} if name in hosts else {}
            found.append(replace(classify(name, entry.value, providers, values, changes), entries=(entry,)))
    return found


def _aws_key(values: Mapping[str, str], providers: Providers) -> Candidate | None:
    text = aws_keys.joined(values)
    if text is None:
        return None
    binding = first_binding(aws_keys.KIND, aws_keys.VARIABLE, providers)
    key = _if_usable(Candidate(aws_keys.VARIABLE, text, aws_keys.KIND, binding))
    return key if key.kind == aws_keys.KIND else None


def _doubt_about_host(provider: Provider, neighbours: Mapping[str, str]) -> str:
    """A file never chooses where a value goes, since an agent may have written it."""
    if not provider.hosts:
        return "only you know its server"
    for variable in provider.host_variables:
        if neighbours.get(variable) and not _is_one_of(neighbours[variable], provider):
            return f"{variable} names another server"
    return ""


def _is_one_of(url: str, provider: Provider) -> bool:
    try:
        host, port, _ = split_url(url)
    except ValueError:
        return False
    # A variable may name a whole site, such as datadoghq.com, whose servers lie below it.
    return any(
        origin.covers(origin._replace(host=name, port=port))
        for origin in provider.binding.origins
        for name in (host, f"*.{host}")
    )


def _if_usable(candidate: Candidate) -> Candidate:
    """What cannot be brokered is still a secret, unless the admin asked for just that."""
    try:
        if len(candidate.variable) > MAX_VARIABLE_LENGTH:
            raise BrokerError(f"a secret's variable has at most {MAX_VARIABLE_LENGTH} characters")
        candidate.as_stored()
    except BrokerError as error:
        if candidate.changes or not candidate.is_brokered:
            raise BrokerError(f"{candidate.variable[:MAX_VARIABLE_LENGTH]}: {error}") from None
        return Candidate(candidate.variable, candidate.value, note=str(error))
    return candidate
