"""The agent door's protocol. The lean client imports this, and JSON alone would double its start-up time.

A message is a four-byte length, then fields joined by NUL. A call is [build, operation, ...], and is
answered by [OK, ...], [FAIL, exit status, message], [WAITING, approval id, message] or [OUTDATED].
"""

import _socket
import os
import sys

from broker import VERSION

MAX_DESCRIPTORS = 64
MAX_CALL_BYTES = 32 << 20
MAX_ENV_FILE_BYTES = 4 << 20
OK = b"ok"
FAIL = b"fail"
WAITING = b"waiting"
OUTDATED = b"outdated"
NEVER_ASK = b"never"
INJECTED = b"="  # The answer to `run` that is no list of variables: the broker starts this command itself.
NOTICE = b"=!"  # starts a field of that answer which is a line for stderr

REPLACING_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "npm_config_cafile",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
)
EXTRA_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")
# All that the broker is told of a caller's environment.
INHERITED_VARIABLES = (
    *REPLACING_CA_VARIABLES,
    *EXTRA_CA_VARIABLES,
    "HTTPS_PROXY",
    "GIT_CONFIG_COUNT",
    "AWS_ENDPOINT_URL",
    "TERM",
    "LANG",
)


def build() -> str:
    """So that a newer CLI can replace an older daemon: the version, then the install time."""
    return f"{VERSION}.{os.stat(__file__).st_mtime_ns}"


def is_newer(candidate: str, running: str) -> bool:
    return [int(part) for part in candidate.split(".")] > [int(part) for part in running.split(".")]


def patience(interactive: bool, seconds: int) -> bytes:
    """The field that says how long a caller would wait for an approval."""
    return b"%d" % seconds if interactive else NEVER_ASK


def pack(fields: "list[bytes]") -> bytes:
    payload = b"\0".join(fields)
    return len(payload).to_bytes(4) + payload


def announced_size(received: bytes | bytearray) -> int:
    return 4 + int.from_bytes(received[:4]) if len(received) >= 4 else 4


def unpack(received: bytes | bytearray) -> "list[bytes] | None":
    """The first message's fields, or None until all of it is there."""
    size = announced_size(received)
    return bytes(received[4:size]).split(b"\0") if len(received) >= size else None


def send_with_descriptors(connection: _socket.socket, data: bytes, descriptors: "list[int]") -> None:
    rights = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in descriptors)
    sent = connection.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)]) if rights else 0
    if sent < len(data):
        connection.sendall(data[sent:])


def receive_with_descriptors(connection: _socket.socket) -> "tuple[bytes, list[int]]":
    data, extras, _flags, _sender = connection.recvmsg(1 << 17, _socket.CMSG_SPACE(4 * MAX_DESCRIPTORS))
    descriptors = [number for _level, _kind, rights in extras for number in memoryview(rights).cast("i")]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return data, descriptors


def join_lists(*lists: "list[bytes]") -> "list[bytes]":
    """Several lists as one run of fields, each behind its length."""
    return [field for items in lists for field in (b"%d" % len(items), *items)]


def split_lists(fields: "list[bytes]") -> "list[list[bytes]]":
    lists = []
    position = 0
    while position < len(fields):
        end = position + 1 + int(fields[position])
        if not position < end <= len(fields):
            raise ValueError
        lists.append(fields[position + 1 : end])
        position = end
    return lists
