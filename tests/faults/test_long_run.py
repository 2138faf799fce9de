"""Mixed requests from several leases, which share the connections to one server."""

import asyncio
import gzip
import random
import ssl

import httptools
import pytest
import uvloop

from tests.faults.rig import DEEP, MIB, OwnLease, footprint, logged_errors, pid_of
from tests.support.servers import authority, chunk, response

ROUNDS, PER_CONNECTION = (50, 625) if DEEP else (3, 25)
LEASES, CONNECTIONS = 8, 32
KINDS = {b"plain": 60, b"chunked": 15, b"upload": 15, b"gzip": 5, b"refused": 3, b"large": 1.8, b"close": 0.2}
PADDING = b"." * 100_000


def value_of(owner):
    return b"the-value-of-secret-number-%d" % owner


class Echo(asyncio.Protocol):
    """Answers /KIND/OWNER/ID with that path and the credential, which must be the owner's."""

    def __init__(self, crossed):
        self.crossed, self.parser = crossed, httptools.HttpRequestParser(self)
        self.on_message_begin()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_begin(self):
        self.path = self.credential = self.body = b""

    def on_url(self, part):
        self.path += part

    def on_header(self, name, value):
        if name == b"Authorization":
            self.credential = value

    def on_body(self, piece):
        self.body += piece

    def on_message_complete(self):
        _, kind, owner, _ = self.path.split(b"/")
        if self.credential != value_of(int(owner)) or self.body not in (b"", self.path):
            self.crossed.append(self.path)
        text = b"%b %b" % (self.path, self.credential)
        if kind == b"chunked":
            head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            self.transport.write(head + chunk(text[:-9]) + chunk(text[-9:]) + chunk(b""))
        elif kind == b"gzip":
            self.transport.write(response(gzip.compress(text), "Content-Encoding: gzip"))
        elif kind == b"close":
            self.transport.write(response(text, "Connection: close"))
            self.transport.close()
        else:
            self.transport.write(response(text + PADDING if kind == b"large" else text))


class Caller:
    def __init__(self, lease, owner, host):
        self.lease, self.owner, self.host = lease, owner, host.encode()
        self.placeholder = lease[f"T{owner}"].encode()
        self.context = lease.tls_context()

    async def connect(self):
        reader, writer = await asyncio.open_connection(*self.lease.address)
        writer.write(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (self.host, self.lease.login))
        await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(self.context, server_hostname="localhost")
        return reader, writer

    async def run(self, chance):
        reader, writer = await self.connect()
        for kind in chance.choices(list(KINDS), list(KINDS.values()), k=PER_CONNECTION):
            path = b"/%b/%d/%d" % (kind, self.owner, chance.getrandbits(48))
            host = b"other.test" if kind == b"refused" else self.host
            head = b"%b HTTP/1.1\r\nHost: %b\r\nAuthorization: %b\r\n" % (path, host, self.placeholder)
            if kind == b"upload":
                writer.write(b"PUT %bTransfer-Encoding: chunked\r\n\r\n%b" % (head, chunk(path)))
                writer.write(chunk(b""))
            else:
                writer.write(b"GET %b\r\n" % head)
            status, body = await Reply().read(reader)
            assert status == (403 if kind == b"refused" else 200), body
            assert status == 403 or body.removesuffix(PADDING) == b"%b %b" % (path, self.placeholder)
            if kind == b"close":
                writer.close()
                reader, writer = await self.connect()
        writer.close()


class Reply:
    body, is_whole = b"", False

    def on_body(self, piece):
        self.body += piece

    def on_message_complete(self):
        self.is_whole = True

    async def read(self, reader):
        parser = httptools.HttpResponseParser(self)
        while not self.is_whole:
            data = await reader.read(1 << 18)
            assert data, "the connection ended"
            parser.feed_data(data)
        is_compressed = self.body.startswith(b"\x1f\x8b")
        return parser.get_status_code(), gzip.decompress(self.body) if is_compressed else self.body


async def run_rounds(fb, crossed):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert("localhost").configure_cert(context)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Echo(crossed), "127.0.0.1", 0, ssl=context)
    host, pid, footprints = f"localhost:{server.sockets[0].getsockname()[1]}", pid_of(fb), []
    for owner in range(LEASES // 2):
        fb.set_secret(f"T{owner}", value_of(owner), hosts=[host])
    # Two leases of each secret, whose placeholders differ.
    callers = [Caller(OwnLease(fb, f"T{owner}"), owner, host) for owner in [*range(LEASES // 2)] * 2]
    for number in range(ROUNDS):
        await asyncio.gather(
            *(callers[one % LEASES].run(random.Random(f"{number} {one}")) for one in range(CONNECTIONS))
        )
        await asyncio.sleep(0.1)
        footprints.append(footprint(pid))
        print((number + 1) * CONNECTIONS * PER_CONNECTION, "requests:", footprints[-1], flush=True)
    server.close()
    return footprints


@pytest.mark.timeout(3600)
def test_nothing_grows_and_nothing_crosses_between_leases(request):
    fb = request.getfixturevalue("own_fb" if DEEP else "fb")  # Memory freed after a flood could hide a leak.
    crossed = []
    footprints = uvloop.run(run_rounds(fb, crossed))
    warm = footprints[ROUNDS // 5 :]
    assert not crossed
    assert max(one.memory for one in warm) < warm[0].memory + 16 * MIB
    # Idle connections to the server come and go, up to one for each client's.
    assert max(one.descriptors for one in warm) <= warm[0].descriptors + CONNECTIONS
    assert not fb.api("/audit/verify")["problem"]
    assert not logged_errors(fb)
