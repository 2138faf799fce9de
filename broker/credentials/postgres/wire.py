"""PostgreSQL's messages, as far as a login needs them."""

from collections.abc import Iterator, Mapping

from broker.channel import Channel
from broker.credentials.served import read_exactly
from broker.errors import BrokerError, Refusal

# What an opening packet starts with, after its length.
VERSION_3_0 = (3 << 16).to_bytes(4)
CANCEL, ASK_FOR_TLS, ASK_FOR_GSS = ((1234 << 16 | number).to_bytes(4) for number in (5678, 5679, 5680))
# What an authentication message starts with.
OK, CLEARTEXT, MD5, SASL, SASL_CONTINUE, SASL_FINAL = (code.to_bytes(4) for code in (0, 3, 5, 10, 11, 12))
_MAX_OPENING_BYTES = 10_000  # as the server has it
_MAX_LOGIN_MESSAGE_BYTES = 65_535


def opening(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def message(tag: bytes, body: bytes) -> bytes:
    return tag + opening(body)


def startup(parameters: Mapping[bytes, bytes]) -> bytes:
    return opening(VERSION_3_0 + b"".join(b"%b\0%b\0" % pair for pair in parameters.items()) + b"\0")


def parameters_of(packet: bytes) -> dict[bytes, bytes]:
    *words, last, after = packet[4:].split(b"\0") if b"\0" in packet[4:] else (b"?", b"")
    if packet[:2] != VERSION_3_0[:2] or last or after or len(words) % 2 or not all(words[::2]):
        raise BrokerError("this is not a start-up packet of PostgreSQL's protocol 3")
    return dict(zip(words[::2], words[1::2], strict=True))


def fatal(error: BrokerError) -> bytes:
    code = b"28000" if isinstance(error, Refusal) else b"08006"  # not authorised, or no connection
    text = f"fb: {error}".replace("\0", "").encode(errors="replace")
    return message(b"E", b"SFATAL\0VFATAL\0C%b\0M%b\0\0" % (code, text))


def error_field(body: bytes, letter: bytes) -> bytes:
    return next((one[1:] for one in body.split(b"\0") if one.startswith(letter)), b"")


def whole_messages(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    while len(data) >= 5 and len(data) >= (end := 1 + max(4, int.from_bytes(data[1:5]))):
        yield data[:1], data[5:end]
        data = data[end:]


async def read_opening(channel: Channel) -> bytes:
    return await _read_body(channel, _MAX_OPENING_BYTES)


async def read_message(channel: Channel) -> tuple[bytes, bytes]:
    return await read_exactly(channel, 1), await _read_body(channel, _MAX_LOGIN_MESSAGE_BYTES)


async def _read_body(channel: Channel, limit: int) -> bytes:
    size = int.from_bytes(await read_exactly(channel, 4))
    if not 4 <= size <= limit:
        raise BrokerError("the other side does not speak PostgreSQL's protocol")
    return await read_exactly(channel, size - 4)
