"""`fb thread run`, on the broker's side: name the thread and lend its secrets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from broker.credentials.kinds import kind_named
from broker.credentials.loan import Lender
from broker.errors import BrokerError
from broker.leases import Lease
from broker.lending import lease_identity
from broker.policy.actions import Action
from broker.policy.context import is_within
from broker.processes import Peer, start_time
from broker.services import Services
from broker.threads import launching, preparing, records, repository
from broker.threads.agents.furnishing import AGENTS
from broker.threads.kit import Kit
from broker.threads.options import NAME, Options
from broker.threads.plan import Launch
from broker.threads.planning import check_folder
from broker.threads.records import Record
from broker.threads.running import Thread, Ticket


class Request(NamedTuple):
    cwd: str
    options: Mapping[str, Sequence[str]]
    program: str
    variables: Mapping[str, str]
    interactive: bool
    wait: float


async def start(services: Services, peer: Peer, request: Request) -> Launch:
    launching.sandbox_program()
    record = _choose(services, request)
    options = replace(record.options, folders=record.options.folders or (request.cwd,))
    for folder in (*options.folders, *options.reads):
        check_folder(folder, services.user_home, services.home.root)
    visible = any(is_within(request.cwd, folder) for folder in (*options.folders, *options.reads))
    ticket = Ticket(
        record.name,
        peer.pid,
        start_time(peer.pid),
        lease_identity(peer, request.program),
        request.cwd if visible else options.folders[0],
        options,
        request.interactive,
        services.gate.rulebook.version,
        launching.proxy_port(),
        [*dict.fromkeys([*options.secrets, *_model_keys(services, record.name, request.program)])],
    )
    thread = Thread(services, ticket, services.gate.rulebook)
    await _lend(thread, request.wait)
    try:
        launch = await preparing.prepare(thread, request.variables)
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
    else:
        name = next(name for name in records.names_for(place, threads.records) if not threads.find(name))
    checkout = repository.checkout_around(place, services.user_home)
    shared_by = checkout.common if checkout else place
    known = (
        Options()
        if "--reset" in request.options
        else records.remembered(name, place, shared_by, threads.records)
    )
    return Record(name, place, shared_by, known.updated(request.options))


def _model_keys(services: Services, name: str, program: str) -> list[str]:
    """An agent gets its key without -s. Not after a login inside: the key would be billed in its place."""
    keys = [one.name for one in services.catalog.used_by(program) if one.binding.hosts]
    if not keys or program not in AGENTS:
        return []
    if services.threads.find(name):  # Its home is in use.
        raise _already_running(name)
    kit = Kit(services.home, name)
    has_login = os.path.isdir(kit.home) and AGENTS[program].has_login(
        preparing.homes_of(services, kit, {}, ())
    )
    return [] if has_login else keys


def _already_running(name: str) -> BrokerError:
    return BrokerError(f"the thread {name} is already running; choose another --name")


async def _lend(thread: Thread, wait: float) -> None:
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
    if services.threads.find(thread.name):
        raise _already_running(thread.name)
    # What can only be injected is merely allowed here. Each command gets it by itself.
    chosen = map(services.catalog.get, ticket.lent)
    loans = {
        secret.name: kind_named(secret.kind)(secret, Lender(services, caller))
        for secret in chosen
        if kind_named(secret.kind).is_brokered(secret.binding)
    }
    services.threads.add(thread, Lease(ticket.pid, caller, loans))


def _summary(options: Options) -> dict[str, object]:
    return {name: value for name, value in options.to_json().items() if value}
