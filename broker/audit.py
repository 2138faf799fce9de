"""Writing the audit log from the event loop. Records that come together are kept in one write."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import orjson

from broker.errors import BrokerError
from broker.log import explain, log
from vault.audit import AuditStore, now_ms
from vault.audit_query import export_line
from vault.chain import Entry
from vault.errors import Locked

if TYPE_CHECKING:
    from vault.postgres.audit import LaneStore

# The name of the admin whose proof stands behind the request that is being served.
acting_admin: ContextVar[str | None] = ContextVar("acting_admin", default=None)
Waiting = list[tuple[int, asyncio.Future[int]]]  # each with its entry's place among the entries
Keep = Callable[[Sequence[Entry]], int]

NOTE_SECONDS = 0.02
_MAX_GATHERING_TURNS = 8
PRUNE_STEP = 2000  # Small enough that no request notices.


class Audit:
    def __init__(self, store: "AuditStore | LaneStore", max_records: int, keep: Keep) -> None:
        """`keep` is the store's quickest way to put records where they outlive a crash."""
        self.store = store
        self._keep = keep
        self.max_records = max_records
        self._loop = asyncio.get_running_loop()
        self._entries: list[Entry] = []
        self._waiting: Waiting = []
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._copy: BinaryIO | None = None
        self.counts: defaultdict[tuple[str, str | None], int] = defaultdict(int)  # by event and decision

    def also_write_to(self, path: Path) -> None:
        """From now on, append each record to this file too, as `fb audit export` prints it."""
        self._copy = os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab")

    def write(self, event: str, fields: Mapping[str, Any]) -> asyncio.Future[int]:
        """Resolves to the record's number once it is kept, and raises if it could not be."""
        if event == "admin":
            fields = {"admin": acting_admin.get(), **fields}
        if not self._waiting:
            self._loop.call_soon(self._gather, 0, _MAX_GATHERING_TURNS)
        kept = self._loop.create_future()
        self.counts[event, fields.get("decision")] += 1
        self._entries.append((now_ms(), event, None, orjson.dumps(fields).decode()))
        self._waiting.append((len(self._entries) - 1, kept))
        return kept

    def note(self, event: str, fields: Mapping[str, Any], about: int | None = None) -> None:
        """A record that nothing waits for. It joins the next write, which is at most a moment away."""
        self.counts[event, fields.get("decision")] += 1
        self._entries.append((now_ms(), event, about, orjson.dumps(fields).decode()))
        if self._timer is None:
            self._flush_after(NOTE_SECONDS)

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
        """Bring everything into the database."""
        with suppress(BrokerError):
            self._commit()

    async def flushed(self) -> None:
        """Returns once a reader finds everything that was written or noted so far."""
        self._commit()

    def close(self) -> None:
        """Write what is left. From then on the chain belongs to whoever opens it next."""
        self.flush()
        self._closed = True
        self.store.close()
        if self._copy:
            self._copy.close()

    def _commit(self) -> None:
        self._keep_gathered()
        if self._closed:
            return
        try:
            self.store.append([])
        except Exception as error:
            reason = f"the newest audit records are kept, but cannot be read yet: {explain(error)}"
            log.error(reason)
            raise BrokerError(reason) from None
        finally:
            if len(self.store) > self.max_records:
                self._prune()

    def _keep_gathered(self) -> None:
        entries, waiting = self._take()
        if not entries:
            return
        try:
            if self._closed:
                raise Locked
            first = self._append(entries)
        except Exception as error:
            self._refuse(waiting, error)
            return
        self._acknowledge(waiting, first)
        if self._timer is None:
            self._flush_after(NOTE_SECONDS)

    def _take(self) -> tuple[list[Entry], Waiting]:
        taken = self._entries, self._waiting
        self._entries, self._waiting = [], []
        return taken

    def _append(self, entries: list[Entry]) -> int:
        first = self._keep(entries)
        if self._copy:
            step = self.store.step
            self._copy.writelines(export_line(first + at * step, *entry) for at, entry in enumerate(entries))
            self._copy.flush()
        return first

    def _acknowledge(self, waiting: Waiting, first: int) -> None:
        step = self.store.step
        for position, kept in waiting:
            if not kept.done():
                kept.set_result(first + position * step)

    def _refuse(self, waiting: Waiting, error: BaseException) -> None:
        reason = f"the audit log cannot be written, so nothing is lent: {explain(error)}"
        log.error(reason)
        for _, kept in waiting:
            if not kept.done():
                kept.set_exception(BrokerError(reason))

    def _gather(self, seen: int, turns_left: int) -> None:
        """Write after the first turn of the loop that brings no more. No timer holds a request up."""
        if len(self._entries) > seen and turns_left:
            self._loop.call_soon(self._gather, len(self._entries), turns_left - 1)
        else:
            self._keep_gathered()

    def _flush_after(self, seconds: float) -> None:
        self._timer = self._loop.call_later(seconds, self._flush_on_time)

    def _flush_on_time(self) -> None:
        self._timer = None
        self.flush()

    def _prune(self) -> None:
        try:
            self.store.prune_to(self.max_records, PRUNE_STEP)
        except Exception as error:
            log.error("cannot prune the audit log: %s", explain(error))


def writer_for(store: "AuditStore | LaneStore", max_records: int) -> Audit:
    if isinstance(store, AuditStore):
        return Audit(store, max_records, store.append_soon)
    from broker.shared_audit import SharedAudit

    return SharedAudit(store, max_records)
