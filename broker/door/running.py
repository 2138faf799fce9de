"""The operation behind `fb secret run`: a lease for the caller to exec under, or an injection."""

from broker.door import wire
from broker.door.calls import Call, malformed_if_failing, read_patience, texts
from broker.errors import BrokerError
from broker.injection import starting
from broker.injection.choosing import plan_injection
from broker.lending import Wish, choose, lease_identity, lend, permit
from broker.policy.actions import Action


async def run(call: Call) -> list[bytes]:
    with malformed_if_failing():
        (patience, cwd, found), names, command, variables = map(texts, wire.split_lists(call.fields))
        wish = Wish(names, command, dict(variable.split("=", 1) for variable in variables))
        who = lease_identity(call.peer, wish.program)
        interactive, wait = read_patience(patience)
    services = call.broker.services()
    caller, thread = call.caller(who, cwd, "", interactive), call.thread() if call.thread else None
    chosen = choose(services.catalog, wish.names, wish.program)
    injection = await plan_injection(chosen, command, found, services.threads.writable_folders)
    injected = {secret.name for secret in injection.secrets} if injection else set()
    wish = wish._replace(names=[secret.name for secret in chosen if secret.name not in injected])
    uses = [Action.secret(name, wish.program) for name in wish.names]

    if injection is None:
        await permit(services, caller, wish, uses, wait)
        changes = await lend(services, call.peer.pid, caller, wish, thread)
        shared = {name: thread.kit.share(value) for name, value in changes.items() if thread and value}
        return [
            (name if value is None else f"{name}={value}").encode()
            for name, value in (changes | shared).items()
        ]

    if call.connection.descriptors:  # Without them, the caller learns that it has to send them.
        await permit(services, caller, wish, [*uses, *injection.actions], wait)
        now = [services.catalog.get(secret.name) for secret in injection.secrets]
        if injection != await plan_injection(now, command, found, services.threads.writable_folders):
            raise BrokerError("the secret or the program changed during the wait; run the command again")
        # None of the caller's proxy or trust settings: they would let it listen in.
        from_scratch = wish._replace(inherited={})
        lent = await lend(services, call.peer.pid, caller, from_scratch, thread) if thread or uses else {}
        job = starting.Job(
            injection, command, caller, thread, lent, wish.inherited, call.connection.descriptors
        )
        await starting.start(services, job)
    return [wire.INJECTED]
