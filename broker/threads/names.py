"""A thread's name server. It looks nothing up: each name gets a made-up address that leads back to it.

So no query leaves the machine, and the broker knows the name behind every connection.
"""

import asyncio
import socket
import struct
import zlib
from ipaddress import IPv4Address, IPv4Network
from typing import Any, cast

from broker.channel import Accepted
from broker.errors import BrokerError
from broker.hosts import Origin, is_loopback, parse_authority

_RANGE = IPv4Network("198.18.0.0/15")  # set aside for benchmarks, so no real server is there
_MAX_NAMES = 50_000
_SECONDS_TO_LIVE = 5  # A new broker has forgotten the names.
_SO_ORIGINAL_DST = 80


class Names(asyncio.DatagramProtocol):
    def __init__(self) -> None:
        self._by_address: dict[IPv4Address, str] = {}

    def address_of(self, name: str) -> IPv4Address:
        if is_loopback(name):
            return IPv4Address("127.0.0.1")
        if len(self._by_address) >= _MAX_NAMES:
            self._by_address.clear()
        number = zlib.crc32(name.encode())
        while self._by_address.setdefault(address := _RANGE[number % _RANGE.num_addresses], name) != name:
            number += 1
        return address

    def dialled(self, channel: Accepted) -> Origin:
        """Where a connection was going before the kernel redirected it."""
        original = channel.transport.get_extra_info("socket").getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16)
        port, packed = struct.unpack_from("!2xH4s", original)
        address = IPv4Address(packed)
        if address.is_loopback or (address in _RANGE and address not in self._by_address):
            raise BrokerError(f"{address} stands for no host; look the name up again")
        return Origin("https", self._by_address.get(address, str(address)), port)

    def answer(self, packet: bytes) -> bytes | None:
        import dns.exception  # Not needed until a client goes around the proxy variables.
        import dns.message
        import dns.rcode
        import dns.rdatatype
        import dns.rrset

        try:
            query = dns.message.from_wire(packet)
            [question] = query.question
            reply = dns.message.make_response(query, recursion_available=True)
        except (dns.exception.DNSException, ValueError):
            return None
        origin = parse_authority("https", question.name.to_text())
        if origin is None:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        elif question.rdtype == dns.rdatatype.A:
            address = str(self.address_of(origin.host))
            reply.answer.append(dns.rrset.from_text(question.name, _SECONDS_TO_LIVE, "IN", "A", address))
        return reply.to_wire()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, sender: Any) -> None:
        if reply := self.answer(data):
            self._transport.sendto(reply, sender)
