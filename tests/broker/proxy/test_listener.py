import asyncio
import socket
import sys

import pytest

from broker.proxy.listener import Proxy, bind
from broker.proxy.session import Entrance


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a socket choose")
def test_connections_on_loopback_are_not_paced(tmp_path):
    async def listen():
        listener = bind(tmp_path / "port")
        async with await Proxy(None).listen(listener, Entrance()):
            return listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16)

    assert asyncio.run(listen()).rstrip(b"\0") == b"reno"
