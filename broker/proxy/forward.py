"""Carrying one checked request to its server, and the response back."""

import asyncio
from collections.abc import Callable

from broker.channel import Channel
from broker.leases import LINGER_SECONDS, Route
from broker.proxy.codings import compression_layers
from broker.proxy.compressed import CompressedDelivery
from broker.proxy.delivery import Delivery
from broker.proxy.framing import Malformed
from broker.proxy.messages import Response, frame_body, header_block
from broker.proxy.stream import Client, Incoming
from broker.proxy.tunnel import FrameScrubber, splice
from broker.proxy.upstream import Destination, Unreachable, Upstream, Upstreams

_IDEMPOTENT = frozenset((b"GET", b"HEAD", b"OPTIONS", b"PUT", b"DELETE"))


class Forwarding:
    __slots__ = (
        "_client",
        "_delivery",
        "_incoming",
        "_rewrite",
        "_route",
        "_scrubs",
        "_upload",
        "_upstream",
        "_upstreams",
    )

    _upstream: Upstream

    def __init__(
        self,
        client: Client,
        incoming: Incoming,
        route: Route,
        upstreams: Upstreams,
        rewrite: Callable[[bytes], bytes] | None,
    ) -> None:
        self._rewrite = rewrite
        self._client = client
        self._incoming = incoming
        self._route = route
        self._upstreams = upstreams
        self._upload: asyncio.Task[None] | None = None
        self._delivery: Delivery | None = None
        self._scrubs = 0

    @property
    def response(self) -> Response | None:
        """The final response, once the client has been sent some of it."""
        return self._delivery.response if self._delivery and self._delivery.started else None

    def outcome(self) -> dict[str, int]:
        """For the audit log."""
        response = self.response
        outcome = {"status": response.status} if response else {}
        if scrubs := self._scrubs + (self._delivery.scrubs if self._delivery else 0):
            outcome["scrubbed"] = scrubs
        return outcome

    @property
    def _uploaded(self) -> bool:
        upload = self._upload
        return bool(upload and upload.done() and not upload.cancelled() and not upload.exception())

    async def run(self, destination: Destination) -> bool:
        """Returns whether the client's connection can take another request."""
        request = self._incoming.request
        whole = request.complete and self._incoming.body is None
        body = b""
        if whole and (request.pieces or request.chunked):
            body = frame_body(request, request.take(), header_block(request.trailers))
        idle = self._upstreams.take_idle(destination)
        while True:
            upstream = self._upstream = idle or await self._upstreams.connect(destination)
            reusable = False
            try:
                self._send(body, whole)
                reusable = await self._relay_responses(await upstream.next_message())
                return reusable
            except (ConnectionError, Malformed) as error:
                if self._client.channel.transport.is_closing():
                    raise
                # A server may close an idle connection just as it is used. Only then is a retry safe.
                unanswered = self._delivery is None and not (
                    upstream.reader.mid_message or upstream.reader.error
                )
                if not (idle and whole and unanswered and request.method in _IDEMPOTENT):
                    raise self._blame(error) from None
                idle = None
            finally:
                if self._upload:
                    self._upload.cancel()
                if reusable:
                    self._upstreams.give_back(destination, upstream)
                elif self._uploaded and self.response and not self._client.channel.was_cut:
                    upstream.channel.close()  # The end of the body may still be in its buffer.
                else:
                    upstream.channel.abort()

    def _send(self, body: bytes, whole: bool) -> None:
        request, upstream = self._incoming.request, self._upstream
        if upstream.is_forward_proxy and request.target.startswith(b"/"):
            request.target = self._incoming.origin.url.encode() + request.target
            if upstream.proxy_login:
                request.set_header(b"Proxy-Authorization", upstream.proxy_login)
        upstream.reader.answers_head = request.method == b"HEAD"
        upstream.channel.write(request.head() + body)
        if not whole:
            self._upload = asyncio.create_task(self._send_body(upstream.channel))
            self._upload.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _send_body(self, server: Channel) -> None:
        request = self._incoming.request
        try:
            async for piece in self._incoming.body or self._incoming.pieces():
                server.write(frame_body(request, piece, None))
                await server.drain()
            server.write(frame_body(request, b"", header_block(request.trailers)))
        except ConnectionResetError:
            raise  # The server stopped listening. What it said before that is still relayed.
        except Exception:
            server.abort()  # Half a body must not look like a whole one.
            raise

    async def _relay_responses(self, response: Response) -> bool:
        client, upstream, mask = self._client.channel, self._upstream, self._route.mask
        request = self._incoming.request
        while response.status < 200 and response.status != 101:
            if not (response.status == 100 and self._incoming.continued):
                interim = Delivery(client, upstream, response, mask)
                await interim.send_part(b"")
                self._scrubs += interim.scrubs
            response = await upstream.next_message()

        delivery = self._delivery = Delivery(client, upstream, response, mask)
        if response.status == 101:
            await self._switch_protocols(delivery)
            return False
        if not request.complete and (response.status >= 300 or b"expect" in request.fields):
            # The client may now keep its body back, so nobody knows where its next request would begin.
            response.set_header(b"Connection", b"close")
            response.keep_alive = False
        if self._rewrite and response.status < 300:
            await delivery.relay_rewritten(self._rewrite)
        elif mask and (layers := compression_layers(response)):
            await CompressedDelivery(delivery, layers, mask).relay(can_chunk=request.version == b"1.1")
        else:
            await delivery.relay()

        if upstream.reader.answers_head:
            upstream.reader.restart()
        reusable = request.keep_alive and response.keep_alive and not response.pieces
        if upload := self._upload:
            if response.status < 300 and not (upload.done() or upstream.channel.ended):
                await self._finish(upload)
            return reusable and self._uploaded
        return reusable

    async def _finish(self, upload: asyncio.Task[None]) -> None:
        """A server that accepts a request early still wants its body, even if the client leaves on that."""
        client = self._client.channel
        client.lingers = True
        try:
            await asyncio.wait([upload])
        except asyncio.CancelledError:
            if not client.was_cut:
                await asyncio.wait([upload], timeout=LINGER_SECONDS)
            raise
        finally:
            client.lingers = False

    async def _switch_protocols(self, delivery: Delivery) -> None:
        client, server = self._client, self._upstream
        if client.reader.unparsed is None or server.reader.unparsed is None:
            raise Malformed("it switched protocols unasked")
        if self._route.mask and not self._incoming.request.upgrade:
            raise Malformed("it switched to a protocol that cannot be scrubbed")
        delivery.send(b"", last=True)
        for side in (client, server):
            if side.reader.unparsed:
                side.channel.unread(side.reader.unparsed)
        frames = FrameScrubber(self._route.mask) if self._route.mask else None
        try:
            await splice(client.channel, server.channel, frames.feed if frames else None)
        finally:
            self._scrubs += frames.count if frames else 0

    def _blame(self, error: Exception) -> BaseException:
        upload = self._upload
        failure = upload.exception() if upload and upload.done() and not upload.cancelled() else None
        if failure and not isinstance(failure, ConnectionResetError):
            return failure
        server = self._incoming.origin.authority
        if isinstance(error, ConnectionError):
            return Unreachable(f"{server} closed the connection before its response was complete")
        return Unreachable(f"the response from {server} was not passed on: {error}")
