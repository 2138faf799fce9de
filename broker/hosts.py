"""Hosts as bindings name them and as requests ask for them. No I/O."""

import ipaddress
import re
from typing import NamedTuple

from broker.errors import BrokerError

_DEFAULT_PORTS = {"https": 443, "http": 80}
_AUTHORITY = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*)\.?)(?::(?P<port>[0-9]{1,5}))?"
)


class Origin(NamedTuple):
    scheme: str
    host: str  # lower case, without brackets or a final dot; in a binding it may start with `*.`
    port: int

    @property
    def bracketed_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def authority(self) -> str:
        default = self.port == _DEFAULT_PORTS[self.scheme]
        return self.bracketed_host if default else f"{self.bracketed_host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.authority if self.scheme == "https" else self.url

    def covers(self, asked: "Origin") -> bool:
        if self.host.startswith("*."):
            return (self.scheme, self.port) == (asked.scheme, asked.port) and asked.host.endswith(
                self.host[1:]
            )
        return self == asked


def parse_authority(scheme: str, text: str) -> Origin | None:
    match = _AUTHORITY.fullmatch(text.lower()) if len(text) <= 260 and text.isascii() else None
    if not match:
        return None
    port = int(match["port"] or _DEFAULT_PORTS[scheme])
    address = as_address(match["ipv6"]) if match["ipv6"] else None
    host = str(address) if address and address.version == 6 else match["name"]
    return Origin(scheme, host, port) if host and 0 < port < 65536 else None


def parse_bound_host(text: str) -> Origin:
    """Read `[http://]HOST[:PORT]`, where HOST may be `*.DOMAIN`."""
    scheme, _, rest = text.strip().lower().rpartition("://")
    scheme = scheme or "https"
    wildcard = rest.startswith("*.")
    origin = (
        parse_authority(scheme, rest.removeprefix("*.").removesuffix("/"))
        if scheme in _DEFAULT_PORTS
        else None
    )
    if origin is None:
        raise BrokerError(f"{text!r} is not a host; write HOST or HOST:PORT in ASCII, with no path")
    if scheme == "http" and (wildcard or not is_loopback(origin.host)):
        raise BrokerError(f"{text!r} would send the value unencrypted; http:// is for loopback hosts only")
    if wildcard and ("." not in origin.host or as_address(origin.host)):
        raise BrokerError(f"{text!r} covers too much; name a domain, as in *.example.com")
    return origin._replace(host=f"*.{origin.host}") if wildcard else origin


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost" or host.endswith(".localhost")
