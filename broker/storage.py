"""Turns that hold across every broker on one vault."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vault.store import Vault

_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


@asynccontextmanager
async def exclusively(vault: Vault, name: str) -> AsyncIterator[None]:
    """One at a time for each name. What was read before the turn may be out of date."""
    async with _turns[name]:
        yield
