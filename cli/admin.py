"""Calling the broker from the full CLI: the agent door for plain questions, the admin door for the rest."""

import base64
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from broker.door.client import call
from broker.errors import BrokerError, Refusal
from broker.home import Home, socket_address
from broker.memory import protect_memory
from cli import prompts
from vault import key_file
from vault.slots import SlotKey

if TYPE_CHECKING:
    import httpx


def ask(operation: str, *words: str) -> Any:
    """An agent-door operation that answers in JSON."""
    fields = (word.encode(errors="replace") for word in words)
    return json.loads(call(Home.from_environment(), operation, *fields)[0])


def key_file_option(context: typer.Context) -> Path | None:
    given = context.find_root().params.get("key_file")
    return Path(given) if given else None


def admin_key(context: typer.Context) -> SlotKey:
    return read_admin_key(key_file_option(context))


def read_admin_key(path: Path | None) -> SlotKey:
    protect_memory()
    if path is None and (home := Home.from_environment()).is_device:
        own = f"for this machine's threads and config, use `fb --key-file {home.device_key}`"
        raise Refusal(f"secrets, rules and approvals are changed by an admin, at the team broker; {own}")
    return key_file.read(path) if path else prompts.passphrase()


def offered(key: SlotKey) -> dict[str, Any]:
    return {"kind": key.kind, "material": base64.b64encode(key.material).decode(), "location": key.location}


class Admin:
    def __init__(self) -> None:
        # httpx does without its own command line, whose imports take longer than the rest of it.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        import httpx  # Slow to import, and most listings need none of it.

        home = Home.from_environment()
        home.require_outside_thread()
        call(home, "ping")
        # verify=False only skips loading roots: there is no TLS on a Unix socket.
        transport = httpx.HTTPTransport(uds=socket_address(home.admin_door), verify=False, trust_env=False)
        self._http = httpx.Client(transport=transport, base_url="http://fb", timeout=None, trust_env=False)

    @classmethod
    def proven(cls, context: typer.Context) -> "Admin":
        admin = cls()  # First, so that nobody types a passphrase for a vault that is not there.
        admin.prove_for(context)
        return admin

    def prove_for(self, context: typer.Context) -> None:
        self.prove(admin_key(context))

    def prove(self, key: SlotKey, *, unlock: bool = False) -> None:
        token = self.post("/sessions", {**offered(key), "location": {}, "unlock": unlock})["token"]
        self._http.headers["Authorization"] = f"Bearer {token}"

    def get(self, path: str, **query: Any) -> Any:
        with self.stream(
            "GET", path, params={name: item for name, item in query.items() if item is not None}
        ) as reply:
            return json.loads(reply.read())

    def post(self, path: str, body: Any = None, **query: Any) -> Any:
        headers = {"Content-Type": "application/json"}
        content = json.dumps(body, ensure_ascii=False).encode()  # Fails here on text that is not UTF-8.
        with self.stream("POST", path, content=content, headers=headers, params=query) as reply:
            return json.loads(reply.read())

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> "Iterator[httpx.Response]":
        import httpx

        try:
            with self._http.stream(method, path, **options) as reply:
                if reply.is_error:
                    problem = json.loads(reply.read())
                    error = BrokerError(problem.get("error", "the broker does not know this request"))
                    error.exit_status = problem.get("exit_status", error.exit_status)
                    raise error
                yield reply
        except httpx.TransportError:
            raise BrokerError("the broker stopped before it answered; run the command again") from None
