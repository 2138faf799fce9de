"""Whether this broker makes way for a newer build."""

import asyncio
from contextlib import suppress

from broker.core import Broker, key_at_hand
from vault.errors import VaultError
from vault.store import Vault


async def may_be_replaced(broker: Broker) -> bool:
    """Not while commands run whose secrets the next broker could not open without a person."""
    if broker.serves_devices:
        return False  # Its service manager restarts it.
    if broker.is_locked or not broker.services().leases:
        return True
    return await asyncio.to_thread(_opens_by_itself, broker.vault)


def _opens_by_itself(vault: Vault) -> bool:
    for slot in vault.slots():
        with suppress(VaultError):
            if key_at_hand(slot):
                return True
    return False
