"""A broker that serves devices, the devices, and a load balancer in front of replicas."""

import asyncio
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

import httpx

from tests.support.fb import FB, Fb, eventually
from tests.support.servers import authority_pem, free_port


class Served:
    """`fb broker serve`, on ports that stay the same when it is started again."""

    def __init__(self, fb):
        self.fb, self.port, self.status_port = fb, free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.socket_url = f"unix:{fb.folder}/team.sock"
        self.log = fb.folder / "serve.log"

    def __enter__(self):
        listen = ("--listen", f"127.0.0.1:{self.port}", "--status-listen", f"127.0.0.1:{self.status_port}")
        listen += ("--listen", self.socket_url)
        command = [FB, "--key-file", self.fb.key_file, "broker", "serve", *listen, "--json-logs"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=self.fb.env, stderr=log)
        eventually(lambda: self.process.poll() is not None or self.is_ready(), seconds=60)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def status(self, path):
        return httpx.get(f"http://127.0.0.1:{self.status_port}{path}", trust_env=False, verify=False)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.status("/readyz").is_success


@contextmanager
def replicas(folder, database_url, count=2):
    """Brokers in homes of their own, on one vault that trusts the test servers."""
    with ExitStack() as stack:
        brokers = [stack.enter_context(Fb(folder / f"replica{number}")) for number in range(count)]
        for fb in brokers:
            fb.key_file = brokers[0].key_file
            fb.admin("init", "--database", database_url)
        served = [stack.enter_context(Served(fb)) for fb in brokers]
        brokers[0].configure("upstream-ca", authority_pem())
        yield served


def invite(team, name, *secrets, **terms):
    return team.api("/devices/add", {"name": name, "user": "dev", "secrets": secrets, **terms})["code"]


def ask_of(device, approval_id, **fields):
    """As a device posts it."""
    where = {"id": approval_id, "scope": f"device {device}: /", "cwd": "/", "who": {}}
    what = {"decision": ["ask", ["shell", "make"], "why"], "tiers": [], "code_for": "", "code": ""}
    state = {"asked": 0, "since": 0, "state": "pending", "used": False, "waiting": 1, "prompt": None}
    return where | what | state | fields


@contextmanager
def device_of(team, url, name, *secrets, **terms):
    with Fb(team.folder / name) as device:
        device.run("login", url, stdin=invite(team, name, *secrets, **terms))
        yield device


@contextmanager
def balancer(ports):
    """Sends each new connection to the next of `ports` that accepts it. Yields its own URL."""
    turn, loop = count(), asyncio.new_event_loop()

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        writer.close()

    async def serve(reader, writer):
        for _ in ports:
            with suppress(OSError):
                behind = await asyncio.open_connection("127.0.0.1", ports[next(turn) % len(ports)])
                await asyncio.gather(pump(reader, behind[1]), pump(behind[0], writer))
                break
        writer.close()

    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(server.close)
