"""Everything that an agent can ask of the broker.

None of these returns a value, answers an approval or changes a rule.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import orjson

from broker.credentials.aws import presigning
from broker.credentials.loan import Lender
from broker.door.calls import Call, malformed_if_failing, read_patience, texts
from broker.door.rehearsal import rehearse
from broker.door.running import run
from broker.errors import Refusal
from broker.lending import lease_identity
from broker.permissions.callers import Caller
from broker.policy.actions import CAPABILITIES, Action
from broker.threads import operations as of_threads


async def hook(call: Call) -> list[bytes]:
    with malformed_if_failing():
        *head, payload = call.fields
        patience, agent, project = texts(head)
        interactive, wait = read_patience(patience)

    def caller_at(who: dict[str, Any], agent_folder: str, cwd: str) -> Caller:
        return call.caller(who, cwd, project or agent_folder, interactive)

    reply = await call.broker.services().hooks.answer(agent, payload, caller_at, wait)
    return [orjson.dumps(reply.output) if reply.output else b"", reply.block.encode()]


async def check(call: Call) -> list[bytes]:
    with malformed_if_failing():
        named, cwd, subject = texts(call.fields)
        action = Action.from_text(CAPABILITIES[CAPABILITIES.index(named)], subject)
    limits = call.thread().limits if call.thread else None
    decision = await rehearse(call.broker.services(), call.caller({}, cwd), limits, action)
    return [orjson.dumps(decision.to_json())]


async def presign(call: Call) -> list[bytes]:
    """The URL has a signature for one object, and not the key that made it."""
    if call.broker.services().link:
        raise Refusal("a team broker makes no presigned URL for a device; one of its admins can")
    with malformed_if_failing():
        patience, cwd, name, address, profile, region, seconds = texts(call.fields)
        interactive, wait = read_patience(patience)
        wanted = presigning.Wanted(name, address, profile, region, int(seconds))
    caller = call.caller(lease_identity(call.peer, "fb secret presign"), cwd, "", interactive)
    return [(await presigning.presign(Lender(call.broker.services(), caller), wanted, wait)).encode()]


async def secrets(call: Call) -> list[bytes]:
    services = call.broker.services()
    if services.link:
        await services.link.require_contact()
    catalog = services.catalog
    names = texts(call.fields) or catalog.names()
    return [orjson.dumps([catalog.describe(name) for name in names])]


async def rules(call: Call) -> list[bytes]:
    rulebook = call.thread().rules.rulebook if call.thread else call.broker.services().gate.rulebook
    return [orjson.dumps(rulebook.to_json())]


async def status(call: Call) -> list[bytes]:
    return [orjson.dumps(call.broker.status())]


async def ping(call: Call) -> list[bytes]:
    return []


async def lock(call: Call) -> list[bytes]:
    await call.broker.lock()
    return []


async def stop(call: Call) -> list[bytes]:
    call.broker.stop_requested.set()
    return []


_ANYWHERE = (run, hook, check, presign, secrets, rules, status, ping, lock, *of_threads.ANYWHERE)
_OUTSIDE_THREADS = (stop, *of_threads.OUTSIDE)


def _name(operation: Callable[[Call], object]) -> bytes:
    return operation.__name__.replace("_", "-").encode()


OPERATIONS: dict[bytes, Callable[[Call], Awaitable[list[bytes]]]] = {
    _name(operation): operation for operation in (*_ANYWHERE, *_OUTSIDE_THREADS)
}
OUTSIDE_THREADS = frozenset(map(_name, _OUTSIDE_THREADS))
# A newer CLI may ask these of an older broker. Their form never changes.
OF_ANY_BUILD = (b"status", b"lock", b"stop", b"thread-attach")
