"""Making every outward TCP connection of a network namespace end at one local port.

These are the messages of the three commands below. Running those would need two more packages and
double a thread's start-up time, as would importing a netlink library.

    ip address add 127.0.0.2/8 dev lo      (without a second address, glibc looks up no IPv4 names)
    ip route add default dev lo src 127.0.0.1
    nft add rule ip fb out meta l4proto tcp ip daddr != 127.0.0.0/8 redirect to :PORT
"""

import _socket
import os
import struct

_ROUTE, _NETFILTER = 0, 12
_REQUEST, _CREATE_AND_CONFIRM = 0x1, 0x405
_NESTED = 0x8000
_LOOPBACK_INDEX = 1
_NEW_ADDRESS, _NEW_ROUTE = 20, 24
_BATCH_BEGIN, _BATCH_END, _NEW_TABLE, _NEW_CHAIN, _NEW_RULE = 0x10, 0x11, 0xA00, 0xA03, 0xA06

# The kernel numbers each message's attributes. An int is sent as nftables wants it: 32 bits, big-endian.
Attributes = list[tuple[int, "bytes | str | int | Attributes"]]


def redirect_outward_tcp(port: int) -> "list[_socket.socket]":
    """Returns the sockets used. Closing one waits for the kernel, so that is left for later."""
    local, second = _socket.inet_aton("127.0.0.1"), _socket.inet_aton("127.0.0.2")
    address = struct.pack("BBBBI", _socket.AF_INET, 8, 0, 254, _LOOPBACK_INDEX) + _encode([(2, second)])
    route = struct.pack("BBBBBBBBI", _socket.AF_INET, 0, 0, 0, 254, 3, 253, 1, 0)
    route += _encode([(4, struct.pack("I", _LOOPBACK_INDEX)), (7, local)])

    steps: list[tuple[str, Attributes]] = [
        ("meta", [(1, 1), (2, 16)]),  # load the protocol
        ("cmp", [(1, 1), (2, 0), (3, [(1, bytes([_socket.IPPROTO_TCP]))])]),  # it is TCP
        ("payload", [(1, 1), (2, 1), (3, 16), (4, 1)]),  # load the destination's first byte
        ("cmp", [(1, 1), (2, 1), (3, [(1, bytes([127]))])]),  # it is not 127
        ("immediate", [(1, 1), (2, [(1, port.to_bytes(2))])]),
        ("redir", [(1, 1)]),
    ]
    expressions: Attributes = [(1, [(1, name), (2, data)]) for name, data in steps]
    ipv4, nftables = struct.pack("!BBH", _socket.AF_INET, 0, 0), struct.pack("!BBH", 0, 0, 10)
    batch = [
        (_BATCH_BEGIN, nftables),
        (_NEW_TABLE, ipv4 + _encode([(1, "fb")])),
        (_NEW_CHAIN, ipv4 + _encode([(1, "fb"), (3, "out"), (4, [(1, 3), (2, -100)]), (7, "nat")])),
        (_NEW_RULE, ipv4 + _encode([(1, "fb"), (2, "out"), (4, expressions)])),
        (_BATCH_END, nftables),
    ]
    return [_send(_NETFILTER, batch), _send(_ROUTE, [(_NEW_ADDRESS, address), (_NEW_ROUTE, route)])]


def _encode(attributes: Attributes) -> bytes:
    encoded = b""
    for number, value in attributes:
        if isinstance(value, list):
            number, value = number | _NESTED, _encode(value)
        elif isinstance(value, int):
            value = value.to_bytes(4, signed=True)
        elif isinstance(value, str):
            value = value.encode() + b"\0"
        encoded += struct.pack("HH", 4 + len(value), number) + value + bytes(-len(value) % 4)
    return encoded


def _send(protocol: int, messages: "list[tuple[int, bytes]]") -> _socket.socket:
    connection = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, protocol)
    flags = [_REQUEST if kind in (_BATCH_BEGIN, _BATCH_END) else _CREATE_AND_CONFIRM for kind, _ in messages]
    framed = (
        struct.pack("IHHII", 16 + len(body), kind, flag, 0, 0) + body
        for (kind, body), flag in zip(messages, flags, strict=True)
    )
    connection.send(b"".join(framed))
    for _ in range(flags.count(_CREATE_AND_CONFIRM)):
        if error := -struct.unpack_from("i", connection.recv(4096), 16)[0]:
            raise OSError(error, os.strerror(error))
    return connection
