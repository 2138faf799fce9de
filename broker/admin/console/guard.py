"""What every request to the console's port passes first, before a byte of its body is read."""

from collections.abc import Callable, Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 32 << 20

_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"  # so no string can become markup
)
_ON_EVERY_REPLY = {
    "Content-Security-Policy": _CONTENT_POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def bearer(headers: Headers) -> str:
    """Never a cookie: a browser would send that to every other port of this address too."""
    return headers.get("authorization", "").removeprefix("Bearer ")


def is_foreign(headers: Headers, authority: str) -> bool:
    """Whether another site sent the request, or a name that was pointed at this address."""
    return (
        headers.getlist("host") != [authority]
        or headers.getlist("origin") not in ([], [f"http://{authority}"])
        or headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    )


class Guard:
    def __init__(
        self, app: ASGIApp, authority: str, open_paths: Collection[str], admits: Callable[[str], bool]
    ) -> None:
        self._app = app
        self._authority = authority
        self._open_paths = open_paths
        self._admits = admits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ON_EVERY_REPLY)
            await send(message)

        answer = self._refusal(scope["path"], Headers(scope=scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if is_foreign(headers, self._authority):
            return _error(403, f"the console answers only its own pages, at http://{self._authority}/")
        if path not in self._open_paths and not self._admits(bearer(headers)):
            return _error(401, "this needs a login; run `fb console`")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _error(413, f"a request must state its length, of at most {MAX_BODY_BYTES >> 20} MiB")
        return None


def _error(status: int, reason: str) -> JSONResponse:
    return JSONResponse({"error": reason}, status)
