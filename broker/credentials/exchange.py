"""One request of the broker's own, over the proxy's connections."""

import asyncio

from broker.hosts import Origin
from broker.proxy.delivery import read_whole
from broker.proxy.framing import Malformed
from broker.proxy.messages import Response
from broker.proxy.upstream import Destination, Unreachable, Upstreams

_SECONDS = 30


async def exchange(upstreams: Upstreams, origin: Origin, message: bytes) -> tuple[Response, bytes]:
    """The final response, and its whole body."""
    upstream = await upstreams.connect(Destination(origin, bound=True))
    try:
        async with asyncio.timeout(_SECONDS):
            upstream.channel.write(message)
            while (response := await upstream.next_message()).status < 200:
                pass
            return response, await read_whole(upstream, response)
    except (ConnectionError, TimeoutError, Malformed):
        raise Unreachable(f"{origin.authority} gave no proper answer") from None
    finally:
        upstream.channel.abort()
