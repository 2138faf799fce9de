"""Adding profiles to an aws secret."""

import asyncio
from collections.abc import Mapping
from typing import Any

from broker import secret_changes
from broker.binding import Binding, Secret
from broker.core import Broker
from broker.credentials.aws import profiles, successors
from broker.credentials.aws.profiles import Profiles
from broker.errors import BrokerError


async def import_profiles(broker: Broker, name: str, given: Mapping[str, Any], hosts: list[str]) -> Secret:
    """Returns only once the stored copy has been read back."""
    existing = broker.services().catalog.find(name)
    if existing and existing.kind != "aws":
        raise BrokerError(f"{name} is of kind {existing.kind}; choose another with --name")
    if existing and not _same_place(existing.binding, hosts):
        goes_to = ", ".join(existing.binding.hosts) or "AWS"
        raise BrokerError(
            f"{name} goes to {goes_to}, and these profiles to {', '.join(hosts) or 'AWS'}; "
            "choose another secret with --name"
        )
    held = profiles.read(existing.value) if existing else {}
    held = {profile or "default": one for profile, one in held.items()}
    added = profiles.checked({profile: _with_key(profile, one, held) for profile, one in given.items()})
    added = {profile: await successors.up_to_date(broker, profile, one) for profile, one in added.items()}
    value = profiles.write(held | added)
    secret = await secret_changes.set_secret(broker, name, "aws", {} if existing else {"hosts": hosts}, value)
    stored = await asyncio.to_thread(broker.secrets.history, name)
    if stored[-1].value != value:
        raise BrokerError(f"{name} did not read back as it was stored")
    return secret


def _same_place(binding: Binding, hosts: list[str]) -> bool:
    wanted = Binding().changed({"hosts": hosts})
    return all(map(binding.covers, wanted.origins)) if hosts else not binding.hosts


def _with_key(profile: str, fields: dict[str, Any], held: Profiles) -> dict[str, Any]:
    """An earlier import may have moved the key of its source profile into the vault."""
    if "key" in fields or "sso" in fields:
        return fields
    source = fields.get("source")
    for one in held.values():
        if one.source == source and one.key:
            return fields | {"key": one.key}
    raise BrokerError(f"profile {profile}: there is no key or SSO login under [{source}]")
