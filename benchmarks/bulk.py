"""Both ends of a large transfer, using no disk and little CPU, since they share two cores with the proxy.

As a script, it is the server. It takes its port and the token that it requires, and runs in a folder with its
certificate. GET sends a GiB of text that ends in the token. PUT answers with the number of bytes that it got.
"""

import asyncio
import base64
import random
import ssl
import sys
import time
from urllib.parse import urlsplit

import httptools
import uvloop

GIB = 1 << 30
# Text in a token's own alphabet is the scanner's hard case.
_MIB_OF_TEXT = base64.b64encode(random.Random(0).randbytes(3 << 18))


def text_ending_in(token):
    return [*[_MIB_OF_TEXT] * 1023, _MIB_OF_TEXT[len(token) :] + token.encode()]


class Peer(asyncio.Protocol):
    """Reads one message, and keeps only the size and the end of its body."""

    def __init__(self, parser):
        self.parser, self.headers, self.size, self.ending = parser(self), {}, 0, b""
        self.complete, self.writable = asyncio.Event(), asyncio.Event()
        self.writable.set()
        self.pause_writing, self.resume_writing = self.writable.clear, self.writable.set

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_header(self, name, value):
        self.headers[name.lower()] = value.decode()

    def on_body(self, piece):
        self.size += len(piece)
        self.ending = (self.ending + piece[-100:])[-100:]

    def on_message_complete(self):
        self.complete.set()

    async def send(self, head, blocks):
        self.transport.write(f"{head}\r\nContent-Length: {sum(map(len, blocks))}\r\n\r\n".encode())
        for block in blocks:
            self.transport.write(block)
            await self.writable.wait()


def megabytes_per_second(route, method):
    rate, ending = uvloop.run(asyncio.wait_for(_transfer(route, method), 120))
    return rate, ending.decode()


async def _transfer(route, method):
    loop, url, proxy = asyncio.get_running_loop(), urlsplit(route.url), urlsplit(route.proxy)
    tls = ssl.create_default_context(cafile=route.ca_file)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    start = time.perf_counter()
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port or url.port)
    if route.proxy:
        login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
        head = f"CONNECT {url.netloc} HTTP/1.1\r\nHost: {url.netloc}\r\nProxy-Authorization: Basic {login}"
        writer.write(f"{head}\r\n\r\n".encode())
        await reader.readuntil(b"\r\n\r\n")
    server = Peer(httptools.HttpResponseParser)
    server.transport = await loop.start_tls(writer.transport, server, tls, server_hostname=url.hostname)
    head = f"{method} / HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {route.token}"
    await server.send(head, text_ending_in("") if method == "PUT" else [])
    await server.complete.wait()
    seconds = time.perf_counter() - start
    server.transport.abort()
    assert server.parser.get_status_code() == 200
    assert (int(server.ending) if method == "PUT" else server.size) == GIB
    return GIB / seconds / 1e6, server.ending


async def _answer(client, token):
    await client.complete.wait()
    if client.headers.get(b"authorization") != f"Bearer {token}":
        status, blocks = "403 Forbidden", []
    else:
        is_upload = client.parser.get_method() == b"PUT"
        status, blocks = "200 OK", [b"%d" % client.size] if is_upload else text_ending_in(token)
    await client.send(f"HTTP/1.1 {status}\r\nConnection: close", blocks)
    client.transport.close()


async def _serve(port, token):
    def accept():
        client = Peer(httptools.HttpRequestParser)
        client.task = asyncio.create_task(_answer(client, token))
        return client

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("public.crt", "private.key")
    server = await asyncio.get_running_loop().create_server(accept, "127.0.0.1", port, ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), sys.argv[2]))
