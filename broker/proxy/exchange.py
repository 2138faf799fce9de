"""One request's way through the checks. The numbers match those in docs/threat-model.md."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from broker.credentials.limits import TooFast
from broker.credentials.loan import Use
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin, parse_authority
from broker.leases import Lease, Route
from broker.log import explain
from broker.policy.actions import Action
from broker.proxy.admission import admit
from broker.proxy.forward import Forwarding
from broker.proxy.messages import Request
from broker.proxy.replies import CLOSE, error_reply, status_of
from broker.proxy.stream import Client, Incoming
from broker.proxy.upstream import TEAM, Unreachable
from broker.scrub.scrubber import Mask
from broker.services import Services

_MAX_RECORDED_PATH = 512


async def exchange(
    services: Services, lease: Lease, client: Client, origin: Origin, request: Request
) -> bool:
    """Answer one request. Returns whether the client's connection can take another."""
    route = lease.route(origin)
    incoming = Incoming(client, origin, request)
    # The query is left out: signed URLs and other people's credentials travel there.
    method, path = request.method.decode(), request.target.decode("latin-1").partition("?")[0]
    record = lease.caller.who.copy()
    record["method"], record["host"], record["path"] = method, route.label, path[:_MAX_RECORDED_PATH]
    seq = forwarding = None
    outcome: dict[str, Any] = {}
    try:
        # 1. The request is for the host that the connection is for, wherever a secret or a lock relies on it.
        if route.loans or lease.limits:
            _require_same_host(route, origin, request)
        if client.reader.error and not request.complete:
            raise client.reader.error

        # 2. A secret takes part only if its binding covers this host and its placeholder is in its place.
        uses = []
        for loan in route.loans:
            if use := await loan.claim(incoming):
                uses.append(use)
                record.setdefault("secrets", []).append(loan.secret.name)
                record |= use.facts

        # 3. The rules allow it, or a person does.
        action = Action.http(method, origin.host, origin.port, path)
        destination = route.destination
        if not route.loans:
            destination, action = await admit(services, lease, origin, action)
        # The team broker takes a request through all these checks itself.
        actions = [] if destination is TEAM else [action]
        for use in uses:
            actions += use.actions
        if objections := services.gate.objections(lease.caller, actions):
            with _worded_for(uses):
                await services.gate.permit(lease.caller, objections)
        lease.connections[client.channel] = actions
        rewrite = None
        for use in uses:
            if use.fetch:
                with _worded_for(uses):
                    route = _also_masking(route, await use.fetch())
            if use.rewrite:
                rewrite = use.rewrite
                # So that the body comes plain, and in the protocol's usual form.
                request.remove_header(b"accept")
                request.remove_header(b"accept-encoding")

        # 4. No record, no use.
        record["decision"] = "allow"
        seq = await services.audit.write("request", record)

        # 5. Only now does the value enter the request, which leaves over a verified connection.
        _drop_proxy_headers(request, route)
        for use in uses:
            use.apply()

        # 6. What comes back is scrubbed.
        forwarding = Forwarding(client, incoming, route, services.upstreams, rewrite)
        return await forwarding.run(destination)
    except ConnectionError:
        outcome["error"] = "the client went away"
        return False
    except Exception as unexpected:
        # 7. Any error denies.
        error = explain(unexpected)
        if seq is None:
            services.audit.note("request", record | {"decision": "deny", "reason": str(error)})
        outcome = {"status": _status_of(error), "error": str(error)}
        return _fail(client, request, forwarding, error)
    finally:
        incoming.close()
        lease.connections[client.channel] = ()
        if seq is not None:
            if forwarding:
                outcome |= forwarding.outcome()
            services.audit.note("outcome", outcome or {"error": "the connection was ended"}, about=seq)


def _also_masking(route: Route, fetched: Mapping[bytes, bytes]) -> Route:
    stored = route.mask.stand_ins if route.mask else {}
    return replace(route, mask=Mask({**stored, **fetched}))


@contextmanager
def _worded_for(uses: list[Use]) -> Iterator[None]:
    try:
        yield
    except Unreachable:
        raise  # It may pass, and clients retry a 502.
    except BrokerError as refusal:
        for use in uses:
            if use.word_refusal:
                raise use.word_refusal(str(refusal)) from None
        raise


def _require_same_host(route: Route, origin: Origin, request: Request) -> None:
    named = request.fields.get(b"host", b"")
    if named != route.authority and parse_authority(origin.scheme, named.strip().decode("latin-1")) != origin:
        raise Refusal(f"the Host header must name {origin.authority}, which this connection is for")
    # A full URL as the target would outrank Host at the server.
    if not (request.target.startswith(b"/") or request.target == b"*"):
        raise Refusal("inside a tunnel, a request's target must be a path")


def _drop_proxy_headers(request: Request, route: Route) -> None:
    fields = request.fields
    if b"proxy-authorization" in fields or b"proxy-connection" in fields:
        request.remove_header(b"proxy-authorization")
        request.remove_header(b"proxy-connection")
    if route.mask and b"upgrade" in fields:
        # The scrubber can read neither another protocol nor compressed frames. Servers do without both.
        request.remove_header(b"sec-websocket-extensions")
        if fields[b"upgrade"].strip().lower() != b"websocket":
            request.remove_header(b"upgrade")
            request.upgrade = False


def _fail(client: Client, request: Request, forwarding: Forwarding | None, error: BrokerError) -> bool:
    if forwarding and (response := forwarding.response):
        # Too late for an error reply, and a broken response must look broken.
        if response.ends_with_connection:
            client.channel.reset()
        else:
            client.channel.close()
        return False
    keep_open = request.complete and request.keep_alive
    headers = b"Retry-After: %d\r\n" % error.seconds if isinstance(error, TooFast) else b""
    client.channel.write(
        error_reply(error, headers if keep_open else headers + CLOSE, request, _status_of(error))
    )
    return keep_open


def _status_of(error: BrokerError) -> int:
    return 429 if isinstance(error, TooFast) else status_of(error)
