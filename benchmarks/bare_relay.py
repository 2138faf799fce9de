"""The least that a Python proxy can do: end TLS, start it again, and copy. It parses and checks nothing.

As a script, it takes its port and the upstream's, and runs in the upstream's folder.
"""

import asyncio
import ssl
import sys

import uvloop


class Side(asyncio.Protocol):
    def __init__(self, other=None):
        self.other = other

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.other.transport.write(data)

    def connection_lost(self, _error):
        if self.other:
            self.other.transport.close()


class ClientSide(Side):
    def connection_made(self, transport):
        super().connection_made(transport)
        transport.pause_reading()
        self.dialling = asyncio.create_task(self.dial())

    async def dial(self):
        tls = ssl.create_default_context(cafile="ca.pem")
        _, self.other = await asyncio.get_running_loop().create_connection(
            lambda: Side(self), "127.0.0.1", int(sys.argv[2]), ssl=tls
        )
        self.transport.resume_reading()


async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("public.crt", "private.key")
    loop = asyncio.get_running_loop()
    server = await loop.create_server(ClientSide, "127.0.0.1", int(sys.argv[1]), ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
