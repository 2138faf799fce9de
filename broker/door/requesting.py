"""The operation behind `fb secret request`."""

import asyncio
from contextlib import suppress

from broker.door.calls import Call, malformed_if_failing, read_patience, texts
from broker.errors import BrokerError, Refusal
from broker.hosts import parse_bound_host
from broker.permissions.notifications import Notifier
from broker.policy.redaction import redact
from broker.secret_changes import NAME
from broker.secret_requests import SecretRequest

_MAX_WHY, _MAX_HOSTS = 500, 8
_notifier = Notifier()


async def secret_request(call: Call) -> list[bytes]:
    """Returns once the caller can use the secret."""
    with malformed_if_failing():
        patience, cwd, name, why, *hosts = texts(call.fields)
        interactive, wait = read_patience(patience)
    if not NAME.fullmatch(name):
        raise BrokerError("a secret's name is a letter, then up to 127 letters, digits, '_', '.' or '-'")
    if not 0 < len(why.strip()) <= _MAX_WHY or len(hosts) > _MAX_HOSTS:
        raise BrokerError(f"give a reason of up to {_MAX_WHY} characters, and at most {_MAX_HOSTS} hosts")
    services, caller = call.broker.services(), call.caller({}, cwd, "", interactive)
    if services.link:
        raise Refusal(f"a person can ask an admin of the team broker to add {name} for this device")
    thread = call.thread() if call.thread else None
    if services.catalog.find(name) and (thread is None or name in thread.ticket.lent):
        return []
    if not caller.interactive:
        raise Refusal(f"nobody is here to ask for {name}")

    suggested = tuple(str(parse_bound_host(host)) for host in hosts)
    new = SecretRequest(name, redact(why), suggested, thread.name if thread else None, cwd)
    request = services.secret_requests.add(new)
    if request is new:
        services.audit.note("secret request", {**caller.who, "secrets": [name], "reason": new.why})
        if services.gate.rulebook.settings.switches.notifications:
            _notifier.notify(f"It asks for {name}. Answer with `fb secret fulfil {name}`.")
    with suppress(TimeoutError):
        await asyncio.wait_for(request.answered.wait(), min(wait, services.gate.wait_seconds))
    if not request.answered.is_set():
        advice = f"A person can run this in another terminal: fb secret fulfil {name}"
        raise Refusal(f"the request for {name} is waiting.\n{advice}\nNever ask for the value in the chat.")
    if not request.granted:
        raise Refusal(f"the request for {name} was refused. Do not ask again, nor in another way.")
    return []
