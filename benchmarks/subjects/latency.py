"""A repeated `fb secret run curl`, 30 ms from its server. The broker keeps the connection warm."""

import asyncio
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

from benchmarks import nginx
from benchmarks.ratio import Ratio
from benchmarks.subjects.proxy import TOKEN
from benchmarks.timing import command_milliseconds
from broker.roots import system_roots
from tests.support.fb import Fb
from tests.support.install import build_wheel, install
from tests.support.programs import need
from tests.support.servers import authority_pem

ROUND_TRIP = 0.030


def measure(folder):
    program = install(build_wheel(folder / "dist"), folder)
    with Fb(folder) as fb, nginx.upstream(folder / "upstream", TOKEN) as near, far_away(near) as port:
        fb.init().configure("upstream-ca", authority_pem())
        fb.set_secret("T", TOKEN, hosts=[f"127.0.0.1:{port}"])
        fb.stop()  # The installed fb starts its own broker.
        # Plain curl loads the system's roots too, as it would for a real server.
        env = fb.env | {"T": TOKEN, "CURL_CA_BUNDLE": roots_with_ours(folder)}
        for what, curl in (("current curl", need("curl")), ("system's curl", shutil.which("curl"))):
            fetch = f'exec {curl} -fsS -H "Authorization: Bearer $T" https://127.0.0.1:{port}/'
            commands = {
                "fb": [program, "secret", "run", "-s", "T", "sh", "-c", fetch],
                "plain": ["/bin/sh", "-c", fetch],
            }
            times = command_milliseconds(commands, env, rounds=40)
            version = subprocess.check_output([curl, "--version"], text=True).split()
            note = " ".join(word for word in version if word.startswith(("libcurl/", "OpenSSL/")))
            yield Ratio(what, "ms", times["fb"], "plain curl", times["plain"], at_most=0.7, note=note)


def roots_with_ours(folder):
    with open(system_roots()) as roots:
        (folder / "roots.pem").write_text(roots.read() + authority_pem())
    return str(folder / "roots.pem")


@contextmanager
def far_away(port):
    """A relay that delays every byte by half a round trip, and a connection's first by TCP's handshake."""
    loop = asyncio.new_event_loop()

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                loop.call_later(ROUND_TRIP / 2, writer.write, data)
        loop.call_later(ROUND_TRIP, writer.close)

    async def serve(reader, writer):
        await asyncio.sleep(ROUND_TRIP)
        behind = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, behind[1]), carry(behind[0], writer))

    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.sockets[0].getsockname()[1]
