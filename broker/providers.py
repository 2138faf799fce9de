"""Well-known tokens: those in providers.toml, and those that the admin adds in the same form."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

from broker.binding import VARIABLE, Binding
from broker.errors import BrokerError
from broker.hosts import Origin
from broker.policy.actions import Effect
from broker.policy.globs import Syntax, assemble, text_pieces
from broker.policy.matcher import BadPattern
from broker.policy.rules import Rule, RuleSet

_MAX_OWN_BYTES = 256 * 1024
_ROUTE = re.compile(r"((?:[A-Z]+(?:,[A-Z]+)* )?)(/[^\s?]*)(\??)")
# A placeholder keeps its value's prefix, so a long one could give a value away.
_PREFIX = re.compile(r"[\w.-]{2,20}", re.ASCII)


@dataclass(frozen=True)
class Provider:
    names: Sequence[str] = ()
    hosts: Sequence[str] = ()  # none: the user names the host
    host_variables: Sequence[str] = ()
    header: str | None = None
    query: str | None = None
    also_in: Sequence[str] = ()
    prefixes: Sequence[str] = ()
    shared_prefixes: Sequence[str] = ()
    used_by: Sequence[str] = ()
    also_sets: Sequence[str] = ()
    mints: Sequence[str] = ()
    reveals: Sequence[str] = ()

    @cached_property
    def binding(self) -> Binding:
        binding = Binding(
            header=self.header, query=self.query, also_in=tuple(self.also_in), used_by=tuple(self.used_by)
        )
        return binding.changed({"hosts": self.hosts})

    @cached_property
    def guarded_routes(self) -> RuleSet:
        """For any host, since a token may be bound to a server of the user's own."""
        routes: dict[Effect, Sequence[str]] = {"deny": self.mints, "ask": self.reveals}
        return RuleSet(_on_any_host(effect, route) for effect, listed in routes.items() for route in listed)


class Providers:
    """The admin's own come first."""

    def __init__(self, own_text: str = "") -> None:
        self._own = _read_own(own_text)

    @cached_property
    def all(self) -> list[Provider]:
        return [*self._own, *_shipped()]

    def named(self, variable: str) -> Provider | None:
        return self._by_name.get(variable)

    def recognising(self, value: str) -> Provider | None:
        """The provider whose tokens alone start as this one does."""
        return self._by_prefix.get(_longest_start(value, self._telling_prefixes))

    def public_prefix(self, value: bytes) -> str:
        """The longest prefix of `value` that some provider puts on all its tokens."""
        return _longest_start(value[:64].decode("latin-1"), self._public_prefixes)

    def guarded_routes(self, variable: str, origin: Origin) -> list[RuleSet]:
        """Those of the variable's provider, and of any whose host this is, whatever the secret is called."""
        concerned = (one for one in self.all if variable in one.names or one.binding.covers(origin))
        return [one.guarded_routes for one in concerned if one.mints or one.reveals]

    @cached_property
    def _by_name(self) -> dict[str, Provider]:
        return {name: provider for provider in reversed(self.all) for name in provider.names}

    @cached_property
    def _by_prefix(self) -> dict[str, Provider]:
        return {prefix: provider for provider in reversed(self.all) for prefix in provider.prefixes}

    @cached_property
    def _telling_prefixes(self) -> tuple[str, ...]:
        return tuple(self._by_prefix)

    @cached_property
    def _public_prefixes(self) -> tuple[str, ...]:
        return (*self._by_prefix, *(prefix for one in self.all for prefix in one.shared_prefixes))


def _longest_start(value: str, prefixes: tuple[str, ...]) -> str:
    return max(filter(value.startswith, prefixes), key=len) if value.startswith(prefixes) else ""


def _on_any_host(effect: Effect, route: str) -> Rule:
    parts = _ROUTE.fullmatch(route)
    if not parts:
        raise BadPattern(f"{route!r} is not a route such as 'POST /v1/keys'")
    methods, path, ends_there = parts.groups()
    if not ends_there:
        return Rule(effect, "http", (f"{methods}*{path}",))
    method = methods.strip().replace(",", "|") or "[^ ]*"
    segments = assemble(text_pieces(path.rstrip("/"), Syntax("[^/]*"))).expression
    return Rule(effect, "http", regex=(f"(?i)(?:{method}) [^/]*{segments}/?",))


@cache
def _shipped() -> list[Provider]:
    entries = tomllib.loads(files("broker").joinpath("providers.toml").read_text())
    return [Provider(**entry) for entry in entries.values()]


def _read_own(text: str) -> list[Provider]:
    if len(text) > _MAX_OWN_BYTES:
        raise BrokerError(f"providers are limited to {_MAX_OWN_BYTES // 1024} KiB")
    try:
        entries = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BrokerError(f"providers needs a TOML file: {error}") from None
    own = []
    for label, entry in entries.items():
        try:
            own.append(_checked(entry))
        except (BrokerError, BadPattern) as error:
            raise BrokerError(f"provider {label}: {error}") from None
    return own


def _checked(entry: Any) -> Provider:
    if not isinstance(entry, dict):
        raise BrokerError("a provider is a table, under a [heading]")
    for key, item in entry.items():
        if key not in Provider.__dataclass_fields__:
            raise BrokerError(f"{key!r} is none of {', '.join(Provider.__dataclass_fields__)}")
        single = key in ("header", "query")
        texts = [item] if single else item
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise BrokerError(f"{key} needs {'a string' if single else 'a list of strings'}")
    provider = Provider(**entry)
    if not provider.names or not all(map(VARIABLE.fullmatch, (*provider.names, *provider.also_sets))):
        raise BrokerError("names needs one or more variables' names, and also_sets holds only such")
    if not all(map(_PREFIX.fullmatch, (*provider.prefixes, *provider.shared_prefixes))):
        raise BrokerError("a prefix is 2 to 20 letters, digits, '_', '.' or '-'")
    _ = provider.binding, provider.guarded_routes  # Each checks its fields.
    return provider
