"""The operation behind `fb secret run`: a lease for the caller to exec under, or an injection."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from broker.binding import Secret
from broker.child_environment import Variables
from broker.door import wire
from broker.door.calls import Call, malformed_if_failing, read_patience, texts
from broker.errors import BrokerError
from broker.importing.env_runs import EnvRun, place_of_caller, remember
from broker.injection import starting
from broker.injection.choosing import Injection, plan_injection
from broker.lending import Wish, choose, lease_identity, lend, permit
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.services import Services


class _Run(NamedTuple):
    caller: Caller
    wish: Wish  # its names are those of the secrets that are brokered
    injection: Injection | None
    env_file: EnvRun | None
    wait: float


async def run(call: Call) -> list[bytes]:
    with malformed_if_failing():
        (patience, cwd, found, *file), names, command, variables = map(texts, wire.split_lists(call.fields))
        wish = Wish(names, command, dict(variable.split("=", 1) for variable in variables))
        who = lease_identity(call.peer, wish.program)
        interactive, wait = read_patience(patience)
        content = bytes.fromhex(file[1]) if file else b""
    services = call.broker.services()
    caller, thread = call.caller(who, cwd, "", interactive), call.thread() if call.thread else None
    if services.link:
        await services.link.require_contact()
    folders = thread.ticket.options.folders if thread else ()
    place = place_of_caller(services, cwd, folders)
    env_file = (
        await asyncio.to_thread(EnvRun.read, services, place, file[0], content, folders) if file else None
    )
    chosen = _chosen(services, wish, place.project, env_file)
    injection = await plan_injection(chosen, command, found, services.threads.writable_folders)
    if injection and services.link:
        raise BrokerError("a team broker injects nothing: the value would have to come to this machine")
    injected = {secret.name for secret in injection.secrets} if injection else set()
    wish = wish._replace(
        names=list(dict.fromkeys(secret.name for secret in chosen if secret.name not in injected)),
        variables=[(secret.name, secret.variable) for secret in chosen] if env_file else (),
    )
    this = _Run(caller, wish, injection, env_file, wait)
    settings: Variables = {**env_file.settings} if env_file else {}
    notices = [wire.NOTICE + line.encode() for line in env_file.notices] if env_file else []

    if injection is None:
        await _permit(call, this)
        changes = await lend(services, call.peer.pid, caller, wish, thread, wait)
        shared = {name: thread.kit.share(value) for name, value in changes.items() if thread and value}
        return notices + [
            (name if value is None else f"{name}={value}").encode()
            for name, value in (settings | changes | shared).items()
        ]

    if not call.connection.descriptors:  # The caller learns that it has to send them.
        return [*notices, wire.INJECTED]
    await _permit(call, this)
    now = [services.catalog.get(secret.name).seen_as(secret.variable) for secret in injection.secrets]
    if injection != await plan_injection(now, command, found, services.threads.writable_folders):
        raise BrokerError("the secret or the program changed during the wait; run the command again")
    # None of the caller's proxy or trust settings: they would let it listen in.
    from_scratch = wish._replace(inherited={})
    lent = (
        await lend(services, call.peer.pid, caller, from_scratch, thread, wait)
        if thread or wish.names
        else {}
    )
    job = starting.Job(
        injection, command, caller, thread, settings | lent, wish.inherited, call.connection.descriptors
    )
    await starting.start(services, job)
    return [wire.INJECTED]


def _chosen(services: Services, wish: Wish, project: str, env_file: EnvRun | None) -> list[Secret]:
    """With an env file, the program's name chooses nothing, and -s wins over a line for the same variable."""
    named = choose(services.catalog, wish.names, wish.program, project) if wish.names or not env_file else []
    taken = {secret.variable for secret in named}
    return named + [
        one for one in (env_file.secrets(services) if env_file else ()) if one.variable not in taken
    ]


async def _permit(call: Call, this: _Run) -> None:
    services, (caller, wish, injection, env_file, wait) = call.broker.services(), this
    injections: Sequence[Action] = injection.actions if injection else ()
    uses = [*(Action.secret(name, wish.program) for name in wish.names), *injections]
    decisions = [services.gate.decide(caller, use) for use in uses]
    if env_file is None:
        await permit(services, caller, wish, decisions, wait)
        return
    asked = [env_file.about_references(services, caller, wish.program)]
    if injection:
        asked.append(await env_file.about_injection(services, caller, injection, wish.command))
    questions = list(filter(None, asked))
    # These stand in for the default question about each secret. Whatever a rule says still holds.
    referred = set(env_file.references.values())
    standing = [
        one
        for one in decisions
        if one.hits or one.effect == "deny" or not (one.action.injected or one.action.subject in referred)
    ]
    await permit(services, caller, wish, standing + [one.decision for one in questions], wait)
    await remember(call.broker, caller, questions)
