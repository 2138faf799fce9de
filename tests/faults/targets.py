"""Each parser that fb wrote, with samples to mutate and what must hold for any bytes at all."""

import asyncio
import hashlib
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import dns.edns
import dns.message
import dns.tsig
import h11
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from broker.binding import Binding
from broker.credentials.aws.chunks import Chain, signed_again
from broker.credentials.aws.sigv4 import EMPTY_HASH, Authorization, Scope, Signer
from broker.credentials.postgres import wire as postgres
from broker.credentials.ssh import keys, purposes
from broker.credentials.ssh import wire as ssh
from broker.door import wire as door
from broker.door.connection import Connection, _Room
from broker.errors import BrokerError, Refusal
from broker.policy.shell.analysis import analyse
from broker.proxy.framing import RequestReader, ResponseReader
from broker.proxy.messages import frame_body, header_block
from broker.threads.names import Names


class Target(NamedTuple):
    check: Callable[[bytes], None]
    samples: list[bytes]


def halves(data):
    """Cut at a place that the data chooses."""
    cut = sum(data) % (len(data) + 1)
    return data[:cut], data[cut:]


def read_http(kind, *pieces):
    reader = kind()
    for piece in pieces:
        if not reader.error and reader.unparsed is None:
            reader.feed(piece)
    return [(one, one.take()) for one in reader.messages]


def whole_messages(kind, data):
    """They must not depend on where the stream is cut."""
    ways = [[pair for pair in read_http(kind, *cut) if pair[0].complete] for cut in ([data], halves(data))]
    at_once, in_two = ([(one.head(), body, one.trailers) for one, body in way] for way in ways)
    assert at_once == in_two
    return ways[0]


def http_requests(data):
    """Another parser refuses what fb sends on, or sees the same request end at the same byte."""
    for request, body in whole_messages(RequestReader, data):
        if request.method == b"CONNECT":
            continue
        server = h11.Connection(h11.SERVER)
        server.receive_data(request.head() + frame_body(request, body, header_block(request.trailers)))
        with suppress(h11.RemoteProtocolError):
            head, seen = server.next_event(), b""
            while isinstance(event := server.next_event(), h11.Data):
                seen += event.data
            assert isinstance(event, h11.EndOfMessage)
            assert (head.target, seen, server.trailing_data[0]) == (request.target, body, b"")


def http_responses(data):
    for response, _body in whole_messages(ResponseReader, data):
        assert response.head().count(b"\n") == response.head().count(b"\r") == len(response.headers) + 2


def chain(key):
    seed = Authorization(b"id", Scope(b"20260101", b"us-east-1", b"s3"), [], b"0" * 64)
    return Chain(Signer(key), b"20260101T000000Z", seed)


def upload(key, trailer=b""):
    def digest(data):
        return hashlib.sha256(data).hexdigest().encode()

    signatures, body = chain(key), b""
    for part in (b"the first part", b"0\r\n\r\n", b""):
        signature = signatures.extend(b"PAYLOAD", EMPTY_HASH, digest(part))
        body += b"%x;chunk-signature=%b\r\n%b" % (len(part), signature, part and part + b"\r\n")
    if trailer:
        signature = signatures.extend(b"TRAILER", digest(trailer + b"\n"))
        body += b"%b\r\nx-amz-trailer-signature:%b\r\n" % (trailer, signature)
    return body + b"\r\n"


def sign_again(*pieces):
    """None if the upload is refused."""

    async def source():
        for piece in pieces:
            yield piece

    async def gather():
        return b"".join([one async for one in signed_again(source(), chain(b"theirs"), chain(b"ours"))])

    try:
        gather().send(None)  # Nothing in it waits, so it needs no loop.
    except StopIteration as done:
        return done.value
    except Refusal:
        return None


TRAILERS = (b"", b"x-amz-checksum-crc32:AAAAAA==")
SIGNATURE = re.compile(rb"(?<=signature[=:]) ?[0-9a-f]{64}")


def aws_chunks(data):
    """The real key signs only what the placeholder signed."""
    signed = sign_again(data)
    assert signed == sign_again(*halves(data))
    if signed is not None:
        assert SIGNATURE.sub(b"", signed) == SIGNATURE.sub(b"", data)
        assert all(one.strip() in upload(b"ours", TRAILERS[1]) for one in SIGNATURE.findall(signed))


async def received_at_the_door(parts):
    """The call that a connection makes of them, or None if it refuses or still waits."""
    ours, theirs = socket.socketpair()
    room, calls = _Room(), []

    async def serve(connection):
        with suppress(BrokerError):
            calls.append(await connection.receive())

    with theirs:
        connection = Connection(ours, serve, room)
        for part in parts:
            with suppress(BrokenPipeError):
                theirs.sendall(part)
            for _ in range(4):
                await asyncio.sleep(0)
    await asyncio.wait([connection.task])
    assert room == _Room()
    return calls[0] if calls else None


def door_call(data):
    if len(data) < 4096:  # More might not fit into the socket at once.
        assert (asyncio.run(received_at_the_door(halves(data))) or None) == (door.unpack(data) or None)
    if (fields := door.unpack(data)) is not None:
        assert data.startswith(door.pack(fields))
        with suppress(ValueError):
            lists = door.split_lists(fields[2:])
            assert sum(len(one) + 1 for one in lists) == len(fields[2:])


def dns_query(data):
    if reply := Names().answer(data):
        assert reply[:2] == data[:2]
        assert reply[2] & 0x80


def dns_sample(name, kind, signed=False, **options):
    query = dns.message.make_query(name, kind, id=7, **options)
    if signed:
        query.use_tsig(dns.tsig.Key("key.", b"secret"))
    return query.to_wire()


USER_KEY = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
HOST_KEYS = (
    ed25519.Ed25519PrivateKey.from_private_bytes(b"h" * 32),
    ec.derive_private_key(7, ec.SECP256R1()),
)
BINDING = Binding(
    public_key=keys.line_of(USER_KEY.public_key()),
    host_keys=tuple(f"host.test:22 {keys.line_of(one.public_key())}" for one in HOST_KEYS),
)


def ssh_sample(host):
    user_key, host_key = (keys.blob_of(keys.line_of(one.public_key())) for one in (USER_KEY, host))
    bind = ssh.BIND + ssh.strings(host_key, b"session", keys.sign(host, b"session", 0)) + b"\0"
    login = ssh.strings(b"session") + b"\x32" + ssh.strings(b"git", b"ssh-connection", b"publickey")
    login += b"\x01" + ssh.strings(b"ssh-ed25519", user_key)
    return ssh.strings(bind, ssh.SIGN + ssh.strings(user_key, login) + bytes(4))


def ssh_agent(data):
    """Only the session that a pinned host signed gets a signature."""
    with suppress(Refusal):
        reader = ssh.Reader(data)
        sessions = [ssh.Session.parse(reader.string())]
        purposes.is_offered(BINDING, sessions)
        signing = ssh.Signing.parse(reader.string())
        assert purposes.purpose_of(signing.data, sessions, BINDING).hosts
        assert ssh.login_of(signing.data).session_id == b"session"


def postgres_startup(data):
    assert sum(5 + len(body) for _tag, body in postgres.whole_messages(data)) <= len(data)
    with suppress(BrokerError):
        parameters = postgres.parameters_of(data[4:])
        assert postgres.parameters_of(postgres.startup(parameters)[4:]) == parameters


class NoFiles:
    resolve = staticmethod(lambda path: path)
    exists = staticmethod(lambda _path: False)
    entries = staticmethod(lambda directory: ["a.py", ".env"] if directory == "/project" else None)


def shell_text(data):
    analysis = analyse(data.decode(errors="replace"), "/project", "/home/user", NoFiles())
    assert all(command.words for command in analysis.commands)


TARGETS = {
    "http-requests": Target(
        http_requests,
        [
            b"POST /a?b HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
            b"3;x=y\r\nabc\r\n0\r\nS: 1\r\n\r\n"
            b"PUT /b HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nhiGET / HTTP/1.0\r\n\r\n",
            b"POST / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
            b"Content-Length: 02\r\n\r\nhi"
            b"CONNECT h:1 HTTP/1.1\r\n\r\nearly",
        ],
    ),
    "http-responses": Target(
        http_responses,
        [
            b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi",
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nS: 1\r\n\r\n",
            b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x00",
        ],
    ),
    "aws-chunks": Target(aws_chunks, [upload(b"theirs", trailer) for trailer in TRAILERS]),
    "door": Target(door_call, [door.pack([b"1", b"run", *door.join_lists([b"0", b"/"], [b"T"], [])])]),
    "dns": Target(
        dns_query,
        [
            dns_sample("api.test", "A"),
            dns_sample("localhost", "AAAA", use_edns=0, pad=128),
            dns_sample("a.test", "A", use_edns=0, options=[dns.edns.ECSOption("192.0.2.0", 24)]),
            dns_sample("a.test", "A", signed=True),
        ],
    ),
    "ssh-agent": Target(ssh_agent, [ssh_sample(host) for host in HOST_KEYS]),
    "postgres": Target(postgres_startup, [postgres.startup({b"user": b"u", b"_pq_.x": b""})]),
    "shell": Target(
        shell_text,
        [
            rb"""cd src && x=$(cat ~/a{1..3}.py) ; echo "${x:-$'\x41\u00e9\101'}" 2>&1 >>*.py | tee `pwd`""",
            b"for f in a [b-d]*; do if [[ -f $f ]]; then sed -n 1,2p $f; fi; done <<E\n$((1+2)) $(id)\nE\n",
            rb"find . -name '*.py' -exec sh -c 'rm $1' _ {} \; | xargs -I% env A=b timeout 5 git -C % log",
            rb"f() { case $1 in a|b) printf '%5s\n' {a..e..2};; esac; }; (f <(awk '{print}' a)) & eval ls",
        ],
    ),
}
