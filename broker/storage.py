"""Opening a home's vault, and turns that hold across every broker on it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from broker.home import Home
from vault.store import Vault

_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


def open_vault(home: Home) -> Vault:
    return Vault.open(Path(home.vault))


@asynccontextmanager
async def exclusively(vault: Vault, name: str) -> AsyncIterator[None]:
    """One at a time for each name. What was read before the turn may be out of date."""
    async with _turns[name]:
        yield
