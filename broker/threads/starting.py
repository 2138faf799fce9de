"""`fb thread run`, on the broker's side: name the thread and lend its secrets."""

import asyncio
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from broker.credentials.kinds import kind_named
from broker.errors import BrokerError, Refusal
from broker.hosts import is_loopback
from broker.importing.projects import place_of_file
from broker.importing.references import THREAD_FILE, Resolved, for_thread
from broker.leases import Lease
from broker.lending import Wish, lease_identity, new_loans
from broker.policy.actions import Action
from broker.policy.context import is_within
from broker.processes import Peer, start_time
from broker.services import Services
from broker.threads import launching, preparing, records, repository, sandbox
from broker.threads.agents.furnishing import AGENTS
from broker.threads.kit import Kit
from broker.threads.options import NAME, Options
from broker.threads.plan import Launch
from broker.threads.planning import check_folder
from broker.threads.records import Record
from broker.threads.running import Thread, Ticket

_starting: set[str] = set()  # names that are chosen, and not yet running


class Request(NamedTuple):
    cwd: str
    options: Mapping[str, Sequence[str]]
    command: Sequence[str]
    variables: Mapping[str, str]
    interactive: bool
    wait: float

    @property
    def wish(self) -> Wish:
        return Wish((), self.command, {})


async def start(services: Services, peer: Peer, request: Request) -> Launch:
    sandbox.program()
    if services.link:
        await services.link.require_contact()
    record = _choose(services, request)
    _starting.add(record.name)
    try:
        return await _start(services, peer, request, record)
    finally:
        _starting.discard(record.name)


async def _start(services: Services, peer: Peer, request: Request, record: Record) -> Launch:
    options = replace(record.options, folders=record.options.folders or (request.cwd,))
    for folder in (*options.folders, *options.reads):
        check_folder(folder, services.user_home, services.home.root)
    if any(is_loopback(host) and port in services.own_ports for host, port in options.reachable):
        raise Refusal("fb's own ports are never reachable from a thread")
    visible = any(is_within(request.cwd, folder) for folder in (*options.folders, *options.reads))
    cwd = request.cwd if visible else options.folders[0]
    env_file = (
        await asyncio.to_thread(for_thread, services, cwd)
        if services.reads_env_files
        else Resolved({}, {}, [])
    )
    project = place_of_file(f"{cwd}/{THREAD_FILE}", services.user_home).project
    named = [services.catalog.meant_in(project, name) for name in options.secrets]
    keys = _model_keys(services, record.name, request.wish.program, env_file.references)
    ticket = Ticket(
        record.name,
        peer.pid,
        start_time(peer.pid),
        lease_identity(peer, request.wish.program),
        cwd,
        options,
        request.interactive,
        services.gate.rulebook.version,
        launching.proxy_port(),
        [*dict.fromkeys([*named, *env_file.references.values(), *keys])],
    )
    thread = Thread(services, ticket, services.gate.rulebook)
    await _lend(thread, request.wish, request.wait)
    try:
        launch = await preparing.prepare(thread, request.variables, env_file)
        await services.audit.write(
            "thread",
            {**thread.lease.caller.who, **_summary(options), "secrets": ticket.lent, "decision": "allow"},
        )
        services.threads.save(thread)
        await services.threads.remember(record.name, record)
    except BaseException:
        services.threads.end(thread)
        raise
    return launch


def _choose(services: Services, request: Request) -> Record:
    threads, place = services.threads, request.cwd
    if "--name" in request.options:
        name = request.options["--name"][-1]
        if not NAME.fullmatch(name):
            raise BrokerError("a thread's name is up to 64 letters, digits, '_', '.' or '-'")
        if name in _starting or threads.find(name):
            raise BrokerError(f"the thread {name} is already running; choose another --name")
    else:
        free = (name for name in records.names_for(place, threads.records) if name not in _starting)
        name = next(name for name in free if not threads.find(name))
    checkout = repository.checkout_around(place, services.user_home)
    shared_by = checkout.common if checkout else place
    known = (
        Options()
        if "--reset" in request.options
        else records.remembered(name, place, shared_by, threads.records)
    )
    return Record(name, place, shared_by, known.updated(request.options))


def _model_keys(services: Services, name: str, program: str, taken: Collection[str]) -> list[str]:
    """An agent gets its key without -s. Not after a login inside: the key would be billed in its place."""
    brokered = (one for one in services.catalog.used_by(program) if one.binding.hosts)
    keys = [one.name for one in brokered if not one.binding.project and one.variable not in taken]
    if not keys or program not in AGENTS:
        return []
    kit = Kit(services.home, name)
    has_login = os.path.isdir(kit.home) and AGENTS[program].has_login(
        preparing.homes_of(services, kit, {}, ())
    )
    return [] if has_login else keys


async def _lend(thread: Thread, wish: Wish, wait: float) -> None:
    services, ticket = thread.services, thread.ticket
    caller = thread.caller(ticket.who, ticket.cwd)
    for name in ticket.lent:
        if name not in services.catalog.names():
            raise BrokerError(
                f"there is no secret named {name}; choose with -s, or forget the choice with --reset"
            )
    decisions = [
        services.gate.decide(caller, Action.secret(name, ticket.who["program"])) for name in ticket.lent
    ]
    await services.gate.permit(caller, decisions, wait)
    # What can only be injected is merely allowed here. Each command gets it by itself.
    chosen = [
        one for one in map(services.catalog.get, ticket.lent) if kind_named(one.kind).is_brokered(one.binding)
    ]
    loans = await new_loans(services, chosen, caller, wish, wait)
    services.threads.add(thread, Lease(ticket.pid, caller, loans))


def _summary(options: Options) -> dict[str, object]:
    return {name: value for name, value in options.to_json().items() if value}
