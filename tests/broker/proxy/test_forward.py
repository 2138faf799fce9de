"""The proxy as a transparent pipe."""

import hashlib
import http.client
import os
import socket
import struct
import threading
import time

import h11
import psutil
import pytest

from tests.support.fb import MARKER, eventually
from tests.support.http import fetch, read_response, request
from tests.support.servers import Server, chunk, read_all, read_until, response

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def test_apart_from_the_credential_the_request_arrives_as_sent(server, lease):
    headers = ("x-ODD-case: 1", "Cookie: a=1", "Cookie: b=2", "Empty: ", "Content-Length: 5")
    sent = request(server, lease, *headers, method="PATCH", target="/a//b/../%2Fc?x=%20+&&y", body=b"hello")
    with lease.connect(server.host) as connection:
        connection.sendall(sent)
        read_response(connection)
    assert server.seen[0].raw == sent.replace(lease["T"].encode(), MARKER.encode())


@pytest.mark.parametrize("status", ["200 OK", "302 Elsewhere", "401 Nope", "418 ", "503 Try Later"])
def test_the_response_returns_as_sent(server, lease, status):
    headers = (
        "Set-Cookie: a",
        "set-cookie: b",
        'WWW-Authenticate: Basic realm="x"',
        "Location: https://x.test/",
    )
    sent = response(os.urandom(3000) + b"END", *headers, status=status)
    server.answer(sent)
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease))
        assert read_until(connection, b"END") == sent
    assert len(server.seen) == 1


def test_trailers_pass_both_ways(server, lease):
    server.answer(CHUNKED + chunk(b"hi") + b"0\r\nDigest: out\r\n\r\n")
    body = chunk(b"abc") + b"0\r\nDigest: in\r\n\r\n"
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease, "Transfer-Encoding: chunked", method="POST", body=body))
        assert read_until(connection, b"out\r\n\r\n").endswith(b"hi\r\n0\r\nDigest: out\r\n\r\n")
    assert (server.seen[0].body(), server.seen[0].trailers) == (b"abc", [(b"digest", b"in")])


@pytest.mark.usefixtures("crowd")
def test_pipelined_requests_are_answered_in_order(server, lease):
    server.handler = lambda seen: response(f"<{seen.target}>".encode())
    with lease.connect(server.host) as connection:
        connection.sendall(b"".join(request(server, lease, target=f"/{number}") for number in range(5)))
        received = read_until(connection, b"</4>")
    assert received == b"".join(response(b"</%d>" % number) for number in range(5))


@pytest.mark.parametrize("framing", [b"Content-Length: 99", b"Transfer-Encoding: chunked"])
def test_a_reply_to_head_has_no_body_and_the_connection_goes_on(server, lease, framing):
    head = b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % framing
    server.handler = lambda seen: head if seen.method == "HEAD" else response(b"next")
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease, method="HEAD") + request(server, lease))
        assert read_until(connection, b"next") == head + response(b"next")


def test_upstream_connections_are_shared_between_commands(fb, server, lease):
    fetch(server, lease)
    before = server.connections
    assert fetch(server, fb.lease("T")).status == 200
    assert server.connections == before


@pytest.mark.usefixtures("crowd")
def test_bytes_after_a_response_never_reach_the_next_caller(server, lease):
    server.answer(response(b"first") + response(b"planted"))
    assert fetch(server, lease).body == b"first"
    server.answer(response(b"second"))
    assert fetch(server, lease).body == b"second"


@pytest.mark.parametrize(("method", "status", "attempts"), [("GET", 200, 2), ("POST", 502, 1)])
@pytest.mark.usefixtures("crowd")
def test_only_an_idempotent_request_is_retried_on_a_stale_connection(server, lease, method, status, attempts):
    fetch(server, lease)
    server.reset()
    server.handler = lambda seen: response(b"ok") if len(server.seen) > 1 else None
    assert fetch(server, lease, method=method).status == status
    assert len(server.seen) == attempts


def test_events_are_delivered_at_once_and_survive_a_long_pause(server, lease):
    delivered = threading.Event()

    def stream(seen):
        seen.send(CHUNKED + chunk(b"data: 1\n\n"))
        delivered.wait(20)
        time.sleep(31)  # Longer than any timeout in the proxy.
        return chunk(b"data: 2\n\n") + chunk(b"")

    server.handler = stream
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease))
        read_until(connection, b"data: 1\n\n")
        delivered.set()
        connection.settimeout(60)
        assert b"data: 2" in read_until(connection, b"0\r\n\r\n")


@pytest.mark.parametrize("start", [CHUNKED + chunk(b"half"), response(b"half and half")[:-5]])
@pytest.mark.usefixtures("crowd")
def test_a_broken_stream_looks_broken(server, lease, start):
    server.handler = lambda seen: seen.send(start)
    with pytest.raises(http.client.IncompleteRead):
        fetch(server, lease)


@pytest.mark.usefixtures("crowd")
def test_a_body_that_ends_with_the_connection_is_whole(server, lease):
    body = os.urandom(3_000_000)

    def until_close(seen):
        seen.send(b"HTTP/1.0 200 OK\r\n\r\n" + body)
        seen.connection.unwrap()

    server.handler = until_close
    assert fetch(server, lease).body == body


@pytest.mark.usefixtures("crowd")
def test_a_reset_is_passed_on_as_a_reset(fb):
    delivered = threading.Event()

    def crash(seen):
        seen.send(b"HTTP/1.0 200 OK\r\n\r\nhalf.")
        delivered.wait(20)
        seen.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with Server(tls=False) as plain:
        plain.handler = crash
        fb.set_secret("PLAIN", hosts=[plain.url])
        lease = fb.lease("PLAIN")
        with lease.dial() as connection:
            connection.sendall(b"GET %b/ HTTP/1.1\r\n%b\r\n" % (plain.url.encode(), lease.login))
            read_until(connection, b"half.")
            delivered.set()
            with pytest.raises(ConnectionResetError):
                read_all(connection)


def test_a_server_that_is_not_http_gives_502(server, lease):
    server.answer(b"SSH-2.0-OpenSSH\r\n")
    reply = fetch(server, lease)
    assert (reply.status, reply.body[:4]) == (502, b"fb: ")


@pytest.mark.usefixtures("crowd")
def test_expect_100_continue_is_the_servers_to_answer(server, lease):
    server.handler = lambda seen: (seen.send(b"HTTP/1.1 100 Continue\r\n\r\n"), response(seen.body()))[1]
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease, "Expect: 100-continue", "Content-Length: 5", method="PUT"))
        assert read_until(connection, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"hello")
        assert read_response(connection).body == b"hello"


@pytest.mark.usefixtures("crowd")
def test_an_early_refusal_reaches_a_client_that_is_still_uploading(server, lease):
    server.handler = lambda seen: seen.send(response(b"too big", status="413 Too Large"))
    body = bytes(20_000_000)
    reply = fetch(server, lease, f"Content-Length: {len(body)}", method="PUT", body=body)
    assert (reply.status, reply.body, reply.headers["Connection"]) == (413, b"too big", "close")


@pytest.mark.usefixtures("crowd")
def test_half_an_upload_never_looks_whole(server, lease):
    with lease.connect(server.host) as connection:
        connection.sendall(
            request(server, lease, "Transfer-Encoding: chunked", method="PUT", body=chunk(b"a"))
        )
        eventually(lambda: server.seen)
        connection.sendall(b"not a chunk size\r\n")
        assert read_response(connection).status == 400
    assert not server.seen[0].whole


def test_a_client_that_leaves_frees_the_server(server, lease):
    freed = threading.Event()

    def wait_for_close(seen):
        try:
            seen.connection.recv(1)
        finally:
            freed.set()

    server.handler = wait_for_close
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease))
        eventually(lambda: server.seen)
    assert freed.wait(10)


def test_a_stalled_reader_holds_back_the_sender_both_ways(fb, server, lease):
    block, blocks = os.urandom(1 << 20), 150
    expected = hashlib.sha256(block * blocks).digest()
    broker = psutil.Process(fb.json("broker", "status")["pid"])
    sizes = [broker.memory_info().rss]

    def stall():
        time.sleep(1)
        sizes.append(broker.memory_info().rss)

    server.handler = lambda seen: (stall(), response(seen.body()))[1]
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease, f"Content-Length: {len(block) * blocks}", method="PUT"))
        for _ in range(blocks):
            connection.sendall(block)
        connection_reply = http.client.HTTPResponse(connection)
        connection_reply.begin()
        stall()
        assert hashlib.file_digest(connection_reply, "sha256").digest() == expected
    assert max(sizes) - sizes[0] < 20 << 20


@pytest.mark.parametrize("then", ["asks again", "leaves", "exits"])
def test_an_early_success_does_not_cut_the_upload(fb, server, lease, then):
    body, own = bytes(8_000_000), fb.lease("T")

    def accept_then_read(seen):
        seen.send(response(status="202 Accepted"))
        while not isinstance(event := seen.next_event(), h11.EndOfMessage):
            sizes.append(len(event.data))
            time.sleep(0.001)
        return b""

    server.handler, sizes = accept_then_read, []
    with own.connect(server.host) as connection:
        connection.sendall(request(server, own, f"Content-Length: {len(body)}", method="PUT", body=body))
        reply = read_response(connection)
        assert (reply.status, reply.headers["Connection"]) == (202, None)
        if then == "asks again":
            server.answer(response(b"next"))
            connection.sendall(request(server, own))
            assert read_response(connection).body == b"next"
    if then == "exits":
        own.close()
    eventually(lambda: sum(sizes) == len(body))


def test_a_plain_client_that_leaves_frees_the_server_and_one_that_half_closes_is_answered(lease):
    freed = threading.Event()

    def answer(seen):
        if seen.target == "/abandoned":
            seen.connection.recv(1)
            return freed.set()
        seen.send(CHUNKED)
        while not freed.wait(1):
            seen.send(chunk(b"."))
        time.sleep(0.5)
        return chunk(b"END") + chunk(b"")

    with Server(tls=False) as plain, lease.dial() as listening:
        plain.handler = answer
        listening.sendall(b"GET %b/ HTTP/1.1\r\n%b\r\n" % (plain.url.encode(), lease.login))
        listening.shutdown(socket.SHUT_WR)
        with lease.dial() as leaving:
            leaving.sendall(b"GET %b/abandoned HTTP/1.1\r\n%b\r\n" % (plain.url.encode(), lease.login))
        assert freed.wait(15)
        read_until(listening, b"END")
