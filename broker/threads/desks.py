"""Keeping each thread's notes and board in the vault."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from broker.threads.desk import Desk
from vault.documents import Documents

Result = TypeVar("Result")


class Desks:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        # One for each thread, so that a flood of notes from one holds up no other.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def read(self, thread: str) -> Desk:
        async with self._turns[thread]:
            return await asyncio.to_thread(self._load, thread)

    async def change(self, thread: str, edit: Callable[[Desk], Result]) -> Result:
        def store() -> Result:
            desk = self._load(thread)
            result = edit(desk)
            self._documents.put(f"desk {thread}", desk.dump())
            return result

        async def in_turn() -> Result:
            async with self._turns[thread]:
                return await asyncio.to_thread(store)

        # A caller that hangs up must not end the turn while its write is still under way.
        return await asyncio.shield(in_turn())

    async def clear(self, thread: str) -> None:
        await self.change(thread, Desk.clear)

    def _load(self, thread: str) -> Desk:
        return Desk.load(self._documents.read(f"desk {thread}", default=b"{}"))
