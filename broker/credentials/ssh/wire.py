"""The agent protocol's messages, and the two kinds of data that a key may be asked to sign."""

from collections.abc import Sequence
from typing import NamedTuple

from broker.channel import Channel
from broker.credentials.served import read_exactly
from broker.errors import Refusal

FAILURE, SUCCESS = b"\x05", b"\x06"
LIST, LISTED, SIGN, SIGNED = b"\x0b", b"\x0c", b"\x0d", b"\x0e"
_MAX_MESSAGE_BYTES = 256 * 1024  # as OpenSSH's own agent has it
_SIGNED_FILE = b"SSHSIG"
_LOGIN_REQUEST = b"\x32"
_HOST_BOUND = b"publickey-hostbound-v00@openssh.com"


def strings(*texts: bytes) -> bytes:
    return b"".join(len(text).to_bytes(4) + text for text in texts)


BIND = b"\x1b" + strings(b"session-bind@openssh.com")


class Reader:
    def __init__(self, data: bytes) -> None:
        self._rest = data

    def take(self, size: int) -> bytes:
        if size > len(self._rest):
            raise Refusal("the request to the SSH agent is cut short")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def number(self) -> int:
        return int.from_bytes(self.take(4))

    def string(self) -> bytes:
        return self.take(self.number())

    def end(self) -> None:
        if self._rest:
            raise Refusal("the request to the SSH agent has bytes after its end")


class Session(NamedTuple):
    """What ssh says about its connection. Nothing in it is verified yet."""

    host_key: bytes
    id: bytes
    signature: bytes
    is_forwarded: bool

    @classmethod
    def parse(cls, message: bytes) -> "Session":
        reader = Reader(message.removeprefix(BIND))
        return cls(reader.string(), reader.string(), reader.string(), reader.take(1) != b"\0")


class Signing(NamedTuple):
    key: bytes
    data: bytes
    flags: int

    @classmethod
    def parse(cls, message: bytes) -> "Signing":
        reader = Reader(message.removeprefix(SIGN))
        return cls(reader.string(), reader.string(), reader.number())


class Login(NamedTuple):
    session_id: bytes
    user: bytes
    key: bytes
    host_key: bytes | None


def namespace_of(data: bytes) -> bytes | None:
    """For what `ssh-keygen -Y sign` signs. No server could take that for a login."""
    if not data.startswith(_SIGNED_FILE):
        return None
    reader = Reader(data.removeprefix(_SIGNED_FILE))
    namespace, _reserved, _hash_name, _digest = (reader.string() for _ in range(4))
    reader.end()
    return namespace


def login_of(data: bytes) -> Login:
    reader = Reader(data)
    session_id, number, user, service = reader.string(), reader.take(1), reader.string(), reader.string()
    method, is_signed, _algorithm, key = reader.string(), reader.take(1), reader.string(), reader.string()
    host_key = reader.string() if method == _HOST_BOUND else None
    reader.end()
    usual = (number, service, is_signed) == (_LOGIN_REQUEST, b"ssh-connection", b"\x01")
    if not usual or method not in (b"publickey", _HOST_BOUND):
        raise Refusal("the data is neither an SSH login nor a git signature")
    return Login(session_id, user, key, host_key)


def listing(keys: Sequence[tuple[bytes, str]]) -> bytes:
    """Each key with its comment."""
    return LISTED + len(keys).to_bytes(4) + b"".join(strings(key, name.encode()) for key, name in keys)


async def read_message(channel: Channel) -> bytes:
    size = int.from_bytes(await read_exactly(channel, 4))
    if size > _MAX_MESSAGE_BYTES:
        raise ConnectionAbortedError
    return await read_exactly(channel, size)


async def send(channel: Channel, message: bytes) -> None:
    channel.write(strings(message))
    await channel.drain()
