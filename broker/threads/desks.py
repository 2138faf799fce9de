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
        return await self._in_turn(thread, lambda: self._load(thread))

    async def change(self, thread: str, edit: Callable[[Desk], Result]) -> Result:
        def store() -> Result:
            desk = self._load(thread)
            result = edit(desk)
            self._documents.put(f"desk {thread}", desk.dump())
            return result

        return await self._in_turn(thread, store)

    async def clear(self, thread: str) -> None:
        await self.change(thread, Desk.clear)

    async def _in_turn(self, thread: str, work: Callable[[], Result]) -> Result:
        """A caller that hangs up leaves the queue, but does not end a turn whose work is under way."""
        turn = self._turns[thread]
        await turn.acquire()
        working = asyncio.create_task(asyncio.to_thread(work))
        working.add_done_callback(lambda _: turn.release())
        working.add_done_callback(lambda task: task.cancelled() or task.exception())  # Nobody may be left.
        return await asyncio.shield(working)

    def _load(self, thread: str) -> Desk:
        return Desk.load(self._documents.read(f"desk {thread}", default=b"{}"))
