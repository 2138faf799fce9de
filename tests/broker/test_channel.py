import asyncio
import os
import ssl
from unittest import mock

from broker.channel import Channel
from broker.tls import Tls
from tests.support.servers import authority, authority_pem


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
