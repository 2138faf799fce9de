"""Peers that split, dawdle, stall or come in thousands, at a real broker's proxy."""

import asyncio
import resource
import socket
import threading
import time
from contextlib import ExitStack

import pytest
import uvloop

from broker.channel import Channel
from broker.credentials.served import read_exactly
from broker.home import socket_address
from tests.faults.rig import MIB, OwnLease, footprint, logged_errors, pid_of, push
from tests.support.fb import MARKER, eventually
from tests.support.http import fetch, read_response, request
from tests.support.servers import Server, chunk, read_all, response

LONG_ENOUGH_TO_READ = 0.001


@pytest.fixture(scope="module")
def pid(fb):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    yield pid_of(fb)
    assert not logged_errors(fb)


@pytest.fixture
def plain(fb):
    with Server(tls=False) as server:
        fb.set_secret("P", hosts=[server.url])
        server.lease = OwnLease(fb, "P")
        server.lease.env["T"] = server.lease["P"]
        yield server


def test_a_request_arrives_the_same_wherever_it_is_split(server, lease):
    body = chunk(b"abc") + b"0\r\nSum: 1\r\n\r\n"
    sent = request(server, lease, "Transfer-Encoding: chunked", method="POST", body=body)
    with lease.connect(server.host) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for cut in range(1, len(sent)):
            connection.sendall(sent[:cut])
            time.sleep(LONG_ENOUGH_TO_READ)
            connection.sendall(sent[cut:])
            assert read_response(connection).body == b"ok"
    arrived = [(one.headers["authorization"], one.body(), one.trailers) for one in server.seen]
    assert arrived == [(f"Bearer {MARKER}", b"abc", [(b"sum", b"1")])] * (len(sent) - 1)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_echo_is_scrubbed_wherever_it_is_split(server, lease, chunked):
    value = MARKER.encode()
    head = b"HTTP/1.1 200 OK\r\nEcho: %b\r\nTransfer-Encoding: chunked\r\n\r\n" % value
    in_chunks = head + chunk(value[:9]) + chunk(value[9:]) + chunk(b"")
    echo = in_chunks if chunked else response(value, f"Echo: {MARKER}")

    def in_two(seen):
        cut = int(seen.target[1:])
        seen.send(echo[:cut])
        time.sleep(LONG_ENOUGH_TO_READ)
        return echo[cut:]

    server.handler = in_two
    with lease.connect(server.host) as connection:
        for cut in range(1, len(echo)):
            connection.sendall(request(server, lease, target=f"/{cut}"))
            reply = read_response(connection)
            assert reply.headers["Echo"] == reply.body.decode() == lease["T"]


def test_a_client_that_stops_at_any_offset_leaves_nothing_behind(plain, pid):
    sent = request(plain, plain.lease, "Content-Length: 3", method="PUT", body=b"abc")
    before = footprint(pid)
    for cut in range(len(sent)):
        with plain.lease.tunnel(plain.host) as connection:
            connection.sendall(sent[:cut])
            connection.shutdown(socket.SHUT_WR)
            assert b"200 OK" not in read_all(connection)
    assert not any(seen.whole for seen in plain.seen)
    eventually(lambda: footprint(pid).descriptors <= before.descriptors)


def test_two_thousand_connections_wait_and_are_all_answered(server, lease, plain, pid):
    sent, before = request(plain, plain.lease), footprint(pid)
    with ExitStack() as opened:
        connections = [opened.enter_context(plain.lease.tunnel(plain.host)) for _ in range(2000)]
        for connection in connections:
            connection.sendall(sent[:20])
        assert fetch(server, lease).status == 200
        assert footprint(pid).memory < before.memory + 64 * MIB
        for connection in connections:
            connection.sendall(sent[20:])
            assert read_response(connection).body == b"ok"
    eventually(lambda: footprint(pid).descriptors <= before.descriptors + 2)


def test_requests_piled_up_behind_a_stalled_server_take_little_memory(server, lease, plain, pid):
    released, before = threading.Event(), footprint(pid)
    plain.handler = lambda _seen: released.wait(60) and None
    with ExitStack() as opened:
        opened.callback(released.set)
        for _ in range(40):
            connection = opened.enter_context(plain.lease.tunnel(plain.host))
            push(connection, request(plain, plain.lease) + b"GET / HTTP/1.1\r\n\r\n" * 50_000)
        eventually(lambda: len(plain.seen) == 40)
        assert fetch(server, lease).status == 200
        assert footprint(pid).memory < before.memory + 48 * MIB


def test_many_stalled_downloads_take_less_memory_each_than_a_few(own_fb):
    large = response(bytes(24 * MIB))
    with Server() as server, ExitStack() as opened:
        own_fb.set_secret("T", hosts=[server.host])
        lease, pid = OwnLease(own_fb, "T"), pid_of(own_fb)
        connections = [opened.enter_context(lease.connect(server.host)) for _ in range(100)]
        server.handler, before = lambda _seen: large, footprint(pid)
        for connection in connections:
            connection.sendall(request(server, lease))
        for connection in connections:
            assert connection.recv(12) == b"HTTP/1.1 200"
        time.sleep(1)  # for every buffer to fill
        assert footprint(pid).memory < before.memory + len(connections) * MIB


def test_a_closed_connection_to_a_server_that_never_reads_is_given_up(monkeypatch):
    async def close_with_unsent_data(ours):
        _, channel = await asyncio.get_running_loop().create_connection(Channel, sock=ours)
        channel.write(bytes(4 * MIB))
        channel.close()
        assert await asyncio.wait_for(channel.read(), 5) == b""

    monkeypatch.setattr("broker.channel._FLUSH_SECONDS", 0.01)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        uvloop.run(close_with_unsent_data(ours))


def test_a_reader_that_puts_bytes_back_still_holds_back_the_sender():
    async def sip(ours, theirs):
        _, channel = await asyncio.get_running_loop().create_connection(Channel, sock=ours)
        sent = 0
        for _ in range(100):
            sent += push(theirs, bytes(MIB))
            await read_exactly(channel, 5)
            await asyncio.sleep(0.001)
        channel.abort()
        return sent

    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert uvloop.run(sip(ours, theirs)) < 2 * MIB


def test_silent_callers_that_fill_the_door_are_dropped_and_the_next_is_served(fb, pid):
    with ExitStack() as held:
        silent = [held.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(1100)]
        for caller in silent:
            caller.connect(socket_address(f"{fb.home}/run/agent.sock"))
        assert pid_of(fb) == pid
        silent[0].settimeout(30)
        assert silent[0].recv(1) == b""
