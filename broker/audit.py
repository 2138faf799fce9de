"""Writing the audit log from the event loop. The records of one turn share one commit."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from broker.errors import BrokerError
from broker.log import explain, log
from vault.audit import AuditStore, Entry, export_line, now_ms
from vault.errors import Locked

_NOTE_SECONDS = 0.02
_PRUNE_STEP = 2000  # Small enough that no request notices.


class Audit:
    def __init__(self, store: AuditStore, max_records: int) -> None:
        self.store = store
        self.max_records = max_records
        self._loop = asyncio.get_running_loop()
        self._entries: list[Entry] = []
        self._waiting: list[tuple[int, asyncio.Future[int]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._copy: BinaryIO | None = None
        self.counts: defaultdict[tuple[str, str | None], int] = defaultdict(int)  # by event and decision

    def also_write_to(self, path: Path) -> None:
        """From now on, append each record to this file too, as `fb audit export` prints it."""
        self._copy = os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab")

    def write(self, event: str, fields: Mapping[str, Any]) -> asyncio.Future[int]:
        """Resolves to the record's number once it is committed, and raises if it could not be."""
        if not self._waiting:
            self._loop.call_soon(self.flush)
        committed = self._loop.create_future()
        self.counts[event, fields.get("decision")] += 1
        self._entries.append((now_ms(), event, None, orjson.dumps(fields).decode()))
        self._waiting.append((len(self._entries) - 1, committed))
        return committed

    def note(self, event: str, fields: Mapping[str, Any], about: int | None = None) -> None:
        """A record that nothing waits for. It joins the next commit, which is at most a moment away."""
        self.counts[event, fields.get("decision")] += 1
        self._entries.append((now_ms(), event, about, orjson.dumps(fields).decode()))
        if self._timer is None:
            self._timer = self._loop.call_later(_NOTE_SECONDS, self._flush_notes)

    @asynccontextmanager
    async def change(self, action: str, **fields: Any) -> AsyncIterator[None]:
        """Record an admin's change before it is made, and afterwards how it went."""
        seq = await self.write("admin", {"action": action, "decision": "allow", **fields})
        try:
            yield
        except Exception as error:
            self.note("outcome", {"error": str(explain(error))}, about=seq)
            raise

    def flush(self) -> None:
        entries, waiting = self._entries, self._waiting
        if not entries:
            return
        self._entries, self._waiting = [], []
        try:
            if self._closed:
                raise Locked
            first = self.store.append(entries)
            if self._copy:
                self._copy.writelines(export_line(*record) for record in enumerate(entries, first))
                self._copy.flush()
        except Exception as error:
            reason = f"the audit log cannot be written, so nothing is lent: {explain(error)}"
            log.error(reason)
            for _, committed in waiting:
                if not committed.done():
                    committed.set_exception(BrokerError(reason))
            return
        for position, committed in waiting:
            if not committed.done():
                committed.set_result(first + position)
        if len(self.store) > self.max_records:
            self._prune()

    def close(self) -> None:
        """Write what is left. From then on the chain belongs to whoever opens it next."""
        self.flush()
        self._closed = True
        self.store.database.close()
        if self._copy:
            self._copy.close()

    def _flush_notes(self) -> None:
        self._timer = None
        self.flush()

    def _prune(self) -> None:
        # A little extra goes each time, so that not every commit has to prune. A large excess, after the
        # limit was lowered, goes a step per commit.
        excess = len(self.store) - self.max_records
        try:
            self.store.prune(min(excess + self.max_records // 100, _PRUNE_STEP))
        except Exception as error:
            log.error("cannot prune the audit log: %s", explain(error))
            return
