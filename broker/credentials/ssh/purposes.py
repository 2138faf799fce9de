"""What a signature is for, and whether the binding covers that. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from broker.binding import Binding
from broker.credentials.ssh import keys, wire
from broker.credentials.ssh.wire import Session
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin, parse_bound_host

PORT = 22


class HostKey(NamedTuple):
    origin: Origin
    line: str

    @classmethod
    def parse(cls, pinned: str) -> "HostKey":
        """From a binding's `HOST:PORT TYPE BASE64`."""
        host, _, line = pinned.partition(" ")
        try:
            return cls(parse_bound_host(host), keys.line_of(keys.from_blob(keys.blob_of(line))))
        except (ValueError, IndexError):
            raise BrokerError("a host key is written HOST:PORT TYPE BASE64") from None

    def __str__(self) -> str:
        return f"{self.origin} {self.line}"


class Purpose(NamedTuple):
    hosts: Sequence[Origin] = ()  # every bound host that has this host key; none for a git signature
    user: str = ""


def name_in_known_hosts(origin: Origin) -> str:
    return origin.host if origin.port == PORT else f"[{origin.host}]:{origin.port}"


def hosts_with_key(binding: Binding, host_key: bytes) -> list[Origin]:
    line = keys.line_of(keys.from_blob(host_key))
    return [pin.origin for pin in map(HostKey.parse, binding.host_keys) if pin.line == line]


def is_offered(binding: Binding, sessions: Sequence[Session]) -> bool:
    """A host that a key would not sign for is not shown it either."""
    if not sessions:
        return True
    try:
        return bool(hosts_with_key(binding, _only(sessions).host_key))
    except Refusal:
        return False


def purpose_of(data: bytes, sessions: Sequence[Session], binding: Binding) -> Purpose:
    """Raises Refusal unless it is a login to a bound host, or a git signature by a key that may make one."""
    namespace = wire.namespace_of(data)
    if namespace is not None:
        if namespace != b"git" or sessions:
            raise Refusal("besides logins, a key signs only for git, on this machine")
        if not binding.signs_commits:
            raise Refusal("this key does not sign commits; a person can bind it with --sign-commits")
        return Purpose()
    login = wire.login_of(data)
    if not sessions:
        raise Refusal("the client did not say which host this is for; that takes OpenSSH 8.9 or newer")
    session = _only(sessions)
    hosts = hosts_with_key(binding, session.host_key)
    if not hosts:
        raise Refusal("the server's host key is not one that is pinned for this key")
    keys.verify(keys.from_blob(session.host_key), session.signature, session.id)
    own = keys.blob_of(binding.public_key or "")
    if (login.session_id, login.key) != (session.id, own) or login.host_key not in (None, session.host_key):
        raise Refusal("the login is not for the session that the host signed")
    return Purpose(hosts, login.user[:64].decode(errors="replace"))


def _only(sessions: Sequence[Session]) -> Session:
    if len(sessions) > 1 or sessions[0].is_forwarded:
        raise Refusal("a key does not sign through a forwarded agent")
    return sessions[0]
