import asyncio
import os
import ssl
from unittest import mock

import pytest

from broker.channel import Channel
from broker.tls import Tls
from tests.support.servers import authority, authority_pem

CROWD = 40


def arrive(channel, data):
    while data:
        buffer = channel.get_buffer(-1)
        piece, data = data[: len(buffer)], data[len(buffer) :]
        buffer[: len(piece)] = piece
        channel.buffer_updated(len(piece))


def test_all_that_arrives_with_the_end_of_a_handshake_is_decrypted():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert("localhost").configure_cert(context)
    sent, body = [], os.urandom(200_000)
    peer = Tls(ssl.create_default_context(cadata=authority_pem()), "localhost", sent.append)

    async def receive():
        channel = Channel()
        channel.connection_made(mock.Mock(write=peer.decrypt, is_closing=lambda: False))
        handshake = asyncio.create_task(channel.start_tls(context))
        peer.decrypt(b"")
        arrive(channel, sent.pop())
        await asyncio.sleep(0)
        peer.write(body)
        wire = b"".join(sent)
        for piece in (wire[:100_000], wire[100_000:]):
            arrive(channel, piece)
        await handshake
        return b"".join(iter(channel.take, b""))

    assert asyncio.run(receive()) == body


def connected(count):
    channels = [Channel() for _ in range(count)]
    for channel in channels:
        channel.connection_made(mock.Mock(is_closing=lambda: False, get_write_buffer_size=lambda: 0))
    return channels


def sent_by(channel):
    return [call.args[0] if call[0] == "write" else call[0] for call in channel.transport.method_calls]


@pytest.mark.parametrize(
    ("channels", "size", "waits"), [(2, 100, False), (CROWD, 100, True), (CROWD, 100_000, False)]
)
def test_only_a_small_write_in_a_crowd_waits_for_the_next_turn(channels, size, waits):
    async def write():
        channel, *_ = connected(channels)
        channel.write(bytes(size))
        assert sent_by(channel) == ([] if waits else [bytes(size)])
        await asyncio.sleep(0)
        assert sent_by(channel) == [bytes(size)]

    asyncio.run(write())


@pytest.mark.parametrize(
    ("method", "arguments", "then"),
    [
        ("write", [b"second"], [b"second"]),
        ("close", [], ["close"]),
        ("abort", [], ["abort"]),
        ("end_output", [], ["write_eof"]),
        ("eof_received", [], []),
    ],
)
def test_nothing_overtakes_a_write_that_waits(method, arguments, then):
    async def write():
        channel, *_ = connected(CROWD)
        channel.write(b"first")
        getattr(channel, method)(*arguments)
        assert sent_by(channel) == [b"first", *then]
        await asyncio.sleep(0)
        assert sent_by(channel) == [b"first", *then]

    asyncio.run(write())


def test_a_handshake_does_not_overtake_it_either():
    async def write():
        channel, *_ = connected(CROWD)
        channel.write(b"first")
        channel.ended = True
        with pytest.raises(ConnectionResetError):
            await channel.start_tls(ssl.create_default_context(), "localhost")
        return sent_by(channel)

    first, hello = asyncio.run(write())
    assert first == b"first"
    assert b"localhost" in hello


def test_a_write_that_fails_in_a_burst_ends_its_own_channel_alone():
    async def write():
        broken, sound, *_ = connected(CROWD)
        broken.transport.write.side_effect = RuntimeError
        for channel in (broken, sound):
            channel.write(b"text")
        await asyncio.sleep(0)
        assert (sent_by(broken), sent_by(sound)) == ([b"text", "abort"], [b"text"])
        assert (broken.was_reset, sound.was_reset) == (True, False)

    asyncio.run(write())
