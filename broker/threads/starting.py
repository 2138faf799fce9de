"""`fb thread run`, on the broker's side: name the thread, lend its secrets, and plan its lock."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from broker.child_environment import Variables
from broker.core import Broker
from broker.credentials.kinds import kind_named
from broker.credentials.loan import Lender
from broker.errors import BrokerError
from broker.leases import Lease
from broker.lending import lease_identity
from broker.permissions.disk import Disk, project_rules
from broker.policy.actions import Action
from broker.policy.context import Context, is_within
from broker.policy.rules import RuleSet
from broker.processes import Peer, start_time
from broker.services import Services
from broker.threads import launching, records, repository
from broker.threads.kit import Kit, java_trust_store
from broker.threads.options import NAME, Options
from broker.threads.plan import Launch
from broker.threads.planning import Site, check_folder
from broker.threads.records import Record
from broker.threads.running import Thread, Ticket


class Request(NamedTuple):
    cwd: str
    options: Mapping[str, Sequence[str]]
    program: str
    variables: Mapping[str, str]
    interactive: bool
    wait: float


async def start(broker: Broker, peer: Peer, request: Request) -> Launch:
    services = broker.services()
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
        list(options.secrets),
    )
    thread = Thread(services, ticket, services.gate.rulebook)
    await _lend(thread, request.wait)
    try:
        launch = await _plan_thread(thread, request)
        await services.audit.write(
            "thread", {**thread.lease.caller.who, **_summary(options), "decision": "allow"}
        )
        services.threads.save(thread)
        await _remember(broker, record)
    except BaseException:
        services.threads.end(thread)
        raise
    return launch


async def report(services: Services, name: str, folders: tuple[str, ...]) -> list[str]:
    """What the thread's last run left behind, if nobody has been told yet."""
    kit = Kit(services.home, name)
    return await asyncio.to_thread(services.threads.planner.report, kit, *_host_view(services, folders))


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
        raise BrokerError(f"the thread {thread.name} is already running; choose another --name")
    # What can only be injected is merely allowed here. Each command gets it by itself.
    chosen = map(services.catalog.get, ticket.lent)
    loans = {
        secret.name: kind_named(secret.kind)(secret, Lender(services, caller))
        for secret in chosen
        if kind_named(secret.kind).is_brokered(secret.binding)
    }
    services.threads.add(thread, Lease(ticket.pid, caller, loans))


async def plan_sibling(
    thread: Thread, variables: Mapping[str, str], cwd: str, lent: Variables
) -> tuple[Launch, Kit]:
    """A second lock with the thread's folders and network limits, and none of its processes or its home."""
    kit = Kit(thread.services.home, thread.name, sibling=secrets.token_hex(4))
    options = replace(thread.ticket.options, publish=(), variables=())
    launch, _hidden = await _plan(thread, kit, options, variables, lent)
    if any(is_within(cwd, folder) for folder in (*options.folders, *options.reads)):
        launch["orders"]["cwd"] = launch["orders"]["environment"]["PWD"] = cwd
    return launch, kit


async def _plan_thread(thread: Thread, request: Request) -> Launch:
    services, options = thread.services, thread.ticket.options
    earlier = await report(services, thread.name, options.folders)  # of a launcher that was killed
    lent = thread.variables_for(thread.lease, {})
    launch, hidden = await _plan(thread, thread.kit, options, request.variables, lent)
    launch["notices"] = [*earlier, *launching.notices(thread, hidden)]
    return launch


async def _plan(
    thread: Thread, kit: Kit, options: Options, variables: Mapping[str, str], lent: Variables
) -> tuple[Launch, list[str]]:
    services = thread.services
    written_by_agents = tuple(sorted({*services.threads.writable_folders(), *options.folders}))
    context, denies = _host_view(services, options.folders)
    bundle = launching.trust_bundle(services)

    def off_the_loop() -> tuple[Launch, list[str]]:
        kit.prepare()
        java = kit.share(services.bundles.publish(java_trust_store(bundle), ".p12"))
        site = Site(options, kit, context, denies, variables, written_by_agents, kit.share(bundle), java)
        plan, hidden = services.threads.planner.plan(site)
        return launching.describe(
            thread, site, plan, launching.environment(thread, kit, variables, lent)
        ), hidden

    return await asyncio.to_thread(off_the_loop)


def _host_view(services: Services, folders: tuple[str, ...]) -> tuple[Context, tuple[RuleSet, ...]]:
    context = Context(
        folders[0], folders, services.user_home, Disk(), (services.home.root, *services.key_files)
    )
    layers = (services.gate.rulebook.settings.rules, *project_rules(folders))
    return context, tuple(layer.denies for layer in layers)


async def _remember(broker: Broker, record: Record) -> None:
    threads = broker.services().threads
    if threads.records.get(record.name) == record:
        return
    async with broker.changing:
        changed = {name: one for name, one in threads.records.items() if name != record.name} | {
            record.name: record
        }
        await asyncio.to_thread(broker.documents.put, records.DOCUMENT, records.dump(changed))
        threads.records = changed


def _summary(options: Options) -> dict[str, object]:
    return {name: value for name, value in options.to_json().items() if value}
