"""Threads while they run. Each leaves a sealed ticket, from which the next broker takes it up again."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from broker import child_environment, parking
from broker.child_environment import Variables
from broker.credentials.loan import Lender
from broker.credentials.ssh import front as ssh_front
from broker.errors import BrokerError
from broker.leases import Lease, NetworkLimits
from broker.log import explain, log
from broker.permissions.callers import Caller, ThreadRules, thread_scope
from broker.permissions.disk import project_rules
from broker.permissions.rulebook import Rulebook, checked, versions
from broker.policy.context import Context
from broker.processes import start_time
from broker.threads import records
from broker.threads.desks import Desks
from broker.threads.kit import Kit
from broker.threads.options import NAME, Options
from broker.threads.planning import Planner
from broker.threads.records import Record
from broker.threads.view import InsideView
from vault import sealing
from vault.documents import Documents

if TYPE_CHECKING:
    from broker.services import Services

_SCRATCH = "/tmp"  # the thread's own, so rules treat it as part of the workspace


@dataclass
class Ticket:
    name: str
    pid: int  # the launcher's
    started: float | None
    who: dict[str, Any]
    cwd: str
    options: Options
    interactive: bool
    settings_version: int
    proxy_port: int
    lent: list[str]
    siblings: list[int] = field(default_factory=list)  # the runners of its injected commands
    token: str = ""
    loans: list[Any] = field(default_factory=list)
    since: float = field(default_factory=time.time)


class Thread:
    lease: Lease

    def __init__(self, services: "Services", ticket: Ticket, rulebook: Rulebook) -> None:
        self.services = services
        self.ticket = ticket
        self.name = ticket.name
        self.kit = Kit(services.home, ticket.name)
        self.view = InsideView()
        self.rules = ThreadRules(ticket.name, rulebook)
        self.narrowing = project_rules(ticket.options.folders)
        self.limits = NetworkLimits(ticket.options.strict, ticket.options.reachable)

    def caller(self, who: dict[str, Any], cwd: str, _anchor: str = "", interactive: bool = True) -> Caller:
        if not cwd.startswith("/") or len(cwd) > 4096:
            raise BrokerError("the caller's folder must be an absolute path")
        options = self.ticket.options
        context = Context(
            cwd,
            (*options.folders, _SCRATCH),
            self.services.user_home,
            self.view,
            in_thread=True,
            lent=frozenset(self.ticket.lent),
            trust_all=options.trust_all,
            trusted_tools=frozenset(options.trust_tools),
            denied_files_hidden=True,
        )
        may_ask = interactive and self.ticket.interactive
        return Caller({**who, "thread": self.name}, context, self.narrowing, self.rules, may_ask)

    def variables_for(self, lease: Lease, inherited: Mapping[str, str]) -> Variables:
        """A lease's variables for a command inside. No path that the caller names is ever opened."""
        harmless = {
            name: inherited[name] for name in ("GIT_CONFIG_COUNT", "AWS_ENDPOINT_URL") if name in inherited
        }
        variables = child_environment.for_lease(
            lease, self.ticket.proxy_port, self.services.home, self.services.bundles, harmless
        )
        if sys.platform == "linux" and lease.loans.keys() <= self.lease.loans.keys():
            # localhost is the thread's own, and the ports there that its secrets are bound to have listeners.
            variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), child_environment.LOOPBACK)
        return variables

    def describe(self) -> dict[str, Any]:
        ticket = self.ticket
        live = {"pid": ticket.pid, "program": ticket.who["program"], "since": ticket.since}
        return live | {"settings_version": ticket.settings_version, "lent": ticket.lent}


class Threads:
    def __init__(self, services: "Services", known: dict[str, Record], ticket_key: bytes) -> None:
        self._services = services
        self._ticket_key = ticket_key
        self._running: dict[str, Thread] = {}
        self._documents = Documents(services.vault)
        self._recording = asyncio.Lock()
        self.records = known
        self.desks = Desks(self._documents)
        self.planner = Planner()

    def find(self, name: str) -> Thread | None:
        """The thread if it runs, though it may have started under an earlier broker."""
        thread = self._running.get(name)
        if thread is None and (ticket := self._read_ticket(name)):
            thread = self._revive(ticket)
        return thread

    def get(self, name: str) -> Thread:
        thread = self.find(name)
        if thread is None:
            raise BrokerError(f"no thread {name} is running; `fb thread list` shows them")
        return thread

    def record(self, name: str) -> Record:
        if name not in self.records:
            raise BrokerError(f"there is no thread {name}; `fb thread list` shows them")
        return self.records[name]

    def describe(self, name: str) -> dict[str, Any]:
        record, thread = self.record(name), self.find(name)
        options = record.options.to_json() | {"folders": record.options.folders or (record.place,)}
        live = thread.describe() if thread else {}
        return {"name": name, "running": bool(thread), "place": record.place, **options, **live}

    async def remember(self, name: str, record: Record | None) -> None:
        """None forgets it."""
        async with self._recording:
            if self.records.get(name) != record:
                others = {other: one for other, one in self.records.items() if other != name}
                changed = others | ({name: record} if record else {})
                await asyncio.to_thread(self._documents.put, records.DOCUMENT, records.dump(changed))
                self.records = changed

    def add(self, thread: Thread, lease: Lease) -> None:
        lease.limits, lease.on_end = thread.limits, lambda: self._forget(thread)
        self._services.leases.add(lease)
        thread.lease = lease
        self._running[thread.name] = thread
        try:
            ssh_front.remove_leftovers(self._services.home, thread.name)
            ssh_front.open_socket(lease, self._services.home)
        except BaseException:
            self._services.leases.end([lease])
            raise

    def revive_all(self) -> None:
        """Now and not at their next call, since nothing listens at their SSH agent sockets until then."""
        for name in self.records:
            try:
                self.find(name)
            except Exception as error:
                log.error("cannot take up the thread %s: %s", name, explain(error))

    def save(self, thread: Thread) -> None:
        ticket = thread.ticket
        ticket.token, ticket.loans = thread.lease.token, parking.describe_loans(thread.lease)
        sealed = sealing.seal(self._ticket_key, orjson.dumps(asdict(ticket)), ("ticket", thread.name))
        Path(thread.kit.ticket).write_bytes(sealed)

    async def lend(self, name: str, secret: str) -> None:
        """From now on `fb secret run -s SECRET` needs no approval there, and later runs start with it."""
        record = self.record(name)
        options = replace(record.options, secrets=tuple(dict.fromkeys([*record.options.secrets, secret])))
        await self.remember(name, replace(record, options=options))
        if thread := self.find(name):
            thread.ticket.lent = list(dict.fromkeys([*thread.ticket.lent, secret]))
            self.save(thread)

    def add_sibling(self, thread: Thread, pid: int) -> None:
        thread.ticket.siblings = [*filter(start_time, thread.ticket.siblings), pid]
        self.save(thread)

    def writable_folders(self) -> list[str]:
        """All that any thread can write, now or on its next run."""
        chosen = (folder for one in self.records.values() for folder in one.options.folders or (one.place,))
        live = (folder for one in self._running.values() for folder in one.ticket.options.folders)
        return [self._services.home.threads, *chosen, *live]

    def reload(self, thread: Thread) -> None:
        gate = self._services.gate
        thread.rules.rulebook, thread.ticket.settings_version = gate.rulebook, gate.rulebook.version
        thread.narrowing = project_rules(thread.ticket.options.folders)
        for lease in (thread.lease, *thread.lease.inner):
            lease.caller.narrowing = thread.narrowing
        gate.refresh()
        self.save(thread)

    def end(self, thread: Thread) -> None:
        """Take its secrets and its network away, for good."""
        Path(thread.kit.ticket).unlink(missing_ok=True)
        self._services.leases.end([thread.lease])

    def stop(self, thread: Thread) -> None:
        self.end(thread)
        with suppress(ProcessLookupError):
            os.kill(thread.ticket.pid, signal.SIGUSR1)
            os.kill(thread.ticket.pid, signal.SIGCONT)  # It may be suspended.

    def _forget(self, thread: Thread) -> None:
        del self._running[thread.name]
        self._services.gate.end_scope(thread_scope(thread.name))

    def _read_ticket(self, name: str) -> Ticket | None:
        try:
            sealed = Path(Kit(self._services.home, name).ticket).read_bytes() if NAME.fullmatch(name) else b""
            fields = orjson.loads(sealing.unseal(self._ticket_key, sealed, ("ticket", name)))
        except (OSError, sealing.Unauthentic):
            return None
        ticket = Ticket(**fields | {"options": Options.from_json(fields["options"])})
        return ticket if parking.is_same_process(ticket.pid, ticket.started) else None

    def _revive(self, ticket: Ticket) -> Thread:
        services = self._services
        rulebook = services.gate.rulebook
        if rulebook.version != ticket.settings_version:
            rulebook = rulebook_at(self._documents, ticket.settings_version)
        thread = Thread(services, ticket, rulebook)
        caller = thread.caller(ticket.who, ticket.cwd)
        loans = parking.revive_loans(ticket.loans, Lender(services, caller))
        self.add(thread, Lease(ticket.pid, caller, loans, ticket.token))
        parking.resume(services, thread.lease, thread.caller)
        return thread


def rulebook_at(documents: Documents, version: int) -> Rulebook:
    text = next(one["text"] for one in versions(documents) if one["version"] == version)
    return Rulebook(version, text, checked(text))
