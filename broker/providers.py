"""The table of well-known tokens in providers.toml."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from broker.binding import Binding


@dataclass(frozen=True)
class Provider:
    names: Sequence[str]
    hosts: Sequence[str]
    header: str | None = None
    prefixes: Sequence[str] = ()
    used_by: Sequence[str] = ()
    also_sets: Sequence[str] = ()

    @property
    def binding(self) -> Binding:
        return Binding(hosts=tuple(self.hosts), header=self.header, used_by=tuple(self.used_by))


@cache
def _table() -> list[Provider]:
    entries = tomllib.loads(files("broker").joinpath("providers.toml").read_text())
    return [Provider(**entry) for entry in entries.values()]


def provider_named(name: str) -> Provider | None:
    return next((provider for provider in _table() if name in provider.names), None)


def public_prefix(value: bytes) -> str:
    """The longest prefix of `value` that some provider puts on all its tokens."""
    prefixes = (prefix for provider in _table() for prefix in provider.prefixes)
    return max((prefix for prefix in prefixes if value.startswith(prefix.encode())), key=len, default="")
