"""The broker's own calls to whoever mints a token.

httpx writes the request, and the proxy's connections carry it, so `fb config` alone sets roots, proxy and
addresses. No redirect is followed.
"""

import asyncio
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from broker import VERSION
from broker.binding import Secret
from broker.credentials.exchange import exchange
from broker.errors import BrokerError
from broker.hosts import Origin, parse_bound_host
from broker.proxy.messages import header_block

if TYPE_CHECKING:
    from broker.services import Services

_URL = re.compile(r"(https?://[^/?#@*\s]+)([/?][!-\"$-~]*)?")


def origin_of(url: str) -> Origin:
    """Raises BrokerError unless a credential may be sent there."""
    match = _URL.fullmatch(url)
    if not match:
        raise BrokerError("a URL here is https://HOST/PATH, with no login in it")
    return parse_bound_host(match[1])


class Answer(NamedTuple):
    status: int
    fields: dict[str, Any]  # empty unless it is a JSON object


class Calls(NamedTuple):
    services: "Services"
    secret: Secret
    who: Mapping[str, Any]

    async def make(self, method: str, url: str, headers: Mapping[str, str], **body: Any) -> Answer:
        """`body` is httpx's `data` or `json`."""
        origin = origin_of(url)
        path, message = await asyncio.to_thread(_write, method, url, headers, body)
        record = {**self.who, "secrets": [self.secret.name], "method": method, "host": str(origin)}
        seq = await self.services.audit.write("mint", record | {"path": path, "decision": "allow"})
        try:
            response, content = await exchange(self.services.upstreams, origin, message)
        except BrokerError as error:
            self.services.audit.note("outcome", {"error": str(error)}, about=seq)
            raise
        self.services.audit.note("outcome", {"status": response.status}, about=seq)
        try:
            fields = orjson.loads(content)
        except orjson.JSONDecodeError:
            fields = None
        return Answer(response.status, fields if isinstance(fields, dict) else {})


def _write(method: str, url: str, headers: Mapping[str, str], body: dict[str, Any]) -> tuple[str, bytes]:
    import httpx  # Slow to import.

    usual = {"User-Agent": f"fb/{VERSION}", "Accept": "application/json", "Accept-Encoding": "identity"}
    request = httpx.Request(method, url, headers={**usual, **headers}, **body)
    start = b"%b %b HTTP/1.1\r\n" % (method.encode(), request.url.raw_path)
    return request.url.path, start + header_block(request.headers.raw) + request.read()
