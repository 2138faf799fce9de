"""An admin's changes to secrets: checked, recorded, stored, then passed on to running leases."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from broker import storage
from broker.binding import Binding, Secret, state_document
from broker.catalog import Catalog
from broker.child_environment import is_reserved
from broker.core import Broker
from broker.credentials.kinds import first_binding, kind_named, settled
from broker.errors import BrokerError
from broker.services import Services
from vault.errors import Damaged
from vault.records import Record

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}")
_DEFAULT_KIND = "token"


async def set_secret(
    broker: Broker, name: str, kind: str | None, changes: dict[str, Any], typed: bytes
) -> Secret:
    """Store a new version. What `changes` leaves out of the binding stays as it is."""
    if not NAME.fullmatch(name):
        raise BrokerError("a secret's name is a letter, then up to 127 letters, digits, '_', '.' or '-'")
    async with broker.changing:
        existing = broker.services().catalog.find(name)
        loan = kind_named(kind or (existing.kind if existing else _DEFAULT_KIND))
        providers = broker.services().config.providers
        if existing and existing.kind != loan.kind:
            raise BrokerError(f"{name} is of kind {existing.kind}; remove it first to store another kind")
        first = existing.binding if existing else first_binding(loan.kind, name, providers)
        binding = loan.changed(first, changes)
        is_well_known = not existing and loan.kind == _DEFAULT_KIND and providers.named(name)
        if is_well_known and binding.used_by and not (binding.hosts or binding.pins):
            raise BrokerError(f"fb cannot know which server {name} is for; name it with --host HOST")
        _keep_placeholder_out_of_reserved(name, existing, binding)
        value = loan.tidied(await asyncio.to_thread(loan.from_input, typed), binding)
        if not value:
            raise BrokerError("the value is empty")
        binding = settled(loan.kind, name, value, binding, changes)
        async with broker.services().audit.change("secret set", secrets=[name], hosts=binding.hosts):
            return publish(
                broker, await asyncio.to_thread(broker.secrets.put, name, loan.kind, binding.to_json(), value)
            )


async def bind_secret(broker: Broker, name: str, changes: dict[str, Any], reset: bool) -> Secret:
    async with broker.changing:
        secret = broker.services().catalog.get(name)
        loan = kind_named(secret.kind)
        binding = loan.changed(_reset_binding(broker, secret) if reset else secret.binding, changes)
        _keep_placeholder_out_of_reserved(name, secret, binding)
        binding = settled(secret.kind, name, secret.value, binding, changes)
        async with broker.services().audit.change("secret bind", secrets=[name], hosts=binding.hosts):
            return publish(broker, await asyncio.to_thread(broker.secrets.bind, name, binding.to_json()))


async def roll_back(broker: Broker, name: str, version: int | None) -> Secret:
    """Store an earlier value as the newest version, under today's binding."""
    async with broker.changing:
        secret = broker.services().catalog.get(name)
        if version is None and secret.version == 1:
            raise BrokerError(f"{name} has no earlier version")
        version = secret.version - 1 if version is None else version
        history = await asyncio.to_thread(broker.secrets.history, name)
        value = next((record.value for record in history if record.version == version), None)
        if value is None:
            raise BrokerError(f"{name} has no version {version}; `fb secret history {name}` lists them")
        binding = settled(secret.kind, name, value, secret.binding, {})
        async with broker.services().audit.change("secret rollback", secrets=[name], version=version):
            record = await asyncio.to_thread(broker.secrets.put, name, secret.kind, binding.to_json(), value)
            return publish(broker, record)


async def remove_secret(broker: Broker, name: str) -> None:
    async with broker.changing, broker.services().audit.change("secret rm", secrets=[name]):
        await asyncio.to_thread(broker.secrets.remove, name)
        _tell_leases(broker.services(), name, None)
    # After any minting that is under way, which would store its token again.
    async with storage.exclusively(broker.vault, document := state_document(name)):
        if await asyncio.to_thread(broker.documents.read, document, b""):
            await asyncio.to_thread(broker.documents.put, document, b"")


def _keep_placeholder_out_of_reserved(name: str, before: Secret | None, binding: Binding) -> None:
    variable, gains_hosts = binding.variable or name, binding.hosts and not (before and before.binding.hosts)
    # Only the proxy variables are read in lower case too. `home` is a fine name.
    if gains_hosts and is_reserved(variable) and (variable.isupper() or "proxy" in variable):
        raise BrokerError(
            f"commands need {variable} itself, so it cannot hold a placeholder; use another name"
        )


def _reset_binding(broker: Broker, secret: Secret) -> Binding:
    """Where it came from is no choice of the admin's, so that stays."""
    first = first_binding(secret.kind, secret.variable, broker.services().config.providers)
    old = secret.binding
    return replace(first, variable=old.variable, project=old.project, source=old.source)


def publish(broker: Broker, record: Record) -> Secret:
    secret = Secret.from_record(record)
    _tell_leases(broker.services(), secret.name, secret)
    return secret


def follow(services: Services, stored: Mapping[str, Record | Damaged]) -> None:
    """Take on what another broker changed. A secret that stayed the same keeps its sessions."""
    now = Catalog(stored)
    for name in {*services.catalog.names(), *stored}:
        old, new = services.catalog.find(name), now.find(name)
        if old != new or (old and new and old.binding.consents != new.binding.consents):
            _tell_leases(services, name, new)


def _tell_leases(services: Services, name: str, secret: Secret | None) -> None:
    services.catalog.put(name, secret)
    for lease in services.leases:
        lease.update(name, secret)
