"""The settings of `fb config`. They are sealed in the vault, and the broker takes them from nowhere else."""

import posixpath
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from broker.errors import BrokerError
from broker.hosts import Origin, is_loopback, parse_authority
from broker.providers import Providers
from broker.roots import certificates_in

# Most clients give up on a silent request after 60 seconds.
_DEFAULTS = {"audit-records": "2000000", "approval-wait": "45"}
_MIN_AUDIT_RECORDS = 1000
_HOST = r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]*)"
_CONNECT_TO = re.compile(rf"{_HOST}:([0-9]{{0,5}}):{_HOST}:([0-9]{{0,5}})")


@dataclass(frozen=True)
class CompanyProxy:
    origin: Origin
    login: bytes = field(repr=False)


class Redirect(NamedTuple):
    """As in curl's --connect-to, an empty part matches anything or changes nothing."""

    host: str
    port: int
    to_host: str
    to_port: int


def _certificates(text: str) -> str:
    pem = b"\n".join([*certificates_in(text.encode()), b""]).decode()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise BrokerError(
            "upstream-ca needs a file of PEM certificates (-----BEGIN CERTIFICATE-----)"
        ) from None
    return pem


def _proxy(text: str) -> CompanyProxy:
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        login, _, authority = url.netloc.rpartition("@")
        origin = parse_authority(url.scheme, authority) if url.scheme in ("http", "https") else None
    except ValueError:
        origin = None
    if origin is None:
        raise BrokerError("upstream-proxy needs a URL such as http://USER:PASSWORD@proxy.example.com:3128")
    return CompanyProxy(origin, unquote_to_bytes(login))


def _domains(text: str) -> tuple[str, ...]:
    return tuple(entry.lstrip("*.") for entry in text.lower().replace(",", " ").split())


def _redirects(text: str) -> tuple[Redirect, ...]:
    redirects = []
    for entry in text.lower().replace(",", " ").split():
        match = _CONNECT_TO.fullmatch(entry)
        if not match or max(int(match[2] or 0), int(match[4] or 0)) > 65535:
            raise BrokerError(f"connect-to needs HOST:PORT:ADDRESS:PORT, and {entry!r} is not that")
        redirects.append(
            Redirect(match[1].strip("[]"), int(match[2] or 0), match[3].strip("[]"), int(match[4] or 0))
        )
    return tuple(redirects)


def _seconds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise BrokerError("approval-wait needs a whole number of seconds, below 10000")
    return int(text)


def _folder(text: str) -> str:
    if not text.startswith("/") or "\0" in text:
        raise BrokerError("user-home needs an absolute path")
    return posixpath.normpath(text)


def _record_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text) or int(text) < _MIN_AUDIT_RECORDS:
        raise BrokerError(f"audit-records needs a whole number of at least {_MIN_AUDIT_RECORDS}")
    return int(text)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "upstream-ca": _certificates,
    "upstream-proxy": _proxy,
    "upstream-no-proxy": _domains,
    "connect-to": _redirects,
    "audit-records": _record_count,
    "approval-wait": _seconds,
    "user-home": _folder,
    "providers": Providers,
}


class Config:
    def __init__(self, stored: Mapping[str, str]) -> None:
        parsed = {key: _parser(key)(text) for key, text in {**_DEFAULTS, **stored}.items()}
        self.upstream_ca: str = parsed.get("upstream-ca", "")
        self.proxy: CompanyProxy | None = parsed.get("upstream-proxy")
        self.audit_records: int = parsed["audit-records"]
        self.approval_wait: int = parsed["approval-wait"]
        self.user_home: str | None = parsed.get("user-home")
        self.providers: Providers = parsed.get("providers") or Providers()
        self._no_proxy: tuple[str, ...] = parsed.get("upstream-no-proxy", ())
        self._redirects: tuple[Redirect, ...] = parsed.get("connect-to", ())
        # Of a PEM file only the certificates are kept: people keep private keys in such files too.
        self.stored = {**stored, "upstream-ca": self.upstream_ca} if self.upstream_ca else dict(stored)

    def with_setting(self, key: str, text: str) -> "Config":
        """Empty text restores the default."""
        _parser(key)
        return Config({name: value for name, value in {**self.stored, key: text}.items() if value})

    def describe(self) -> dict[str, str]:
        shown = dict.fromkeys(_PARSERS, "") | _DEFAULTS | self.stored
        if self.proxy:
            login = "***@" if self.proxy.login else ""
            shown["upstream-proxy"] = f"{self.proxy.origin.scheme}://{login}{self.proxy.origin.authority}"
        return shown

    def redirect(self, origin: Origin) -> Origin:
        rule = self._redirect_for(origin)
        return (
            Origin(origin.scheme, rule.to_host or origin.host, rule.to_port or origin.port)
            if rule
            else origin
        )

    def names_address_for(self, origin: Origin) -> bool:
        """Whether the admin, and not a name server, says where this host is."""
        rule = self._redirect_for(origin)
        return bool(rule and rule.to_host)

    def _redirect_for(self, origin: Origin) -> Redirect | None:
        matching = (r for r in self._redirects if r.host in ("", origin.host) and r.port in (0, origin.port))
        return next(matching, None)

    def proxy_for(self, origin: Origin) -> CompanyProxy | None:
        if self.proxy is None or is_loopback(origin.host):
            return None
        direct = any(f".{origin.host}".endswith(f".{domain}") for domain in self._no_proxy)
        return None if direct else self.proxy


def _parser(key: str) -> Callable[[str], Any]:
    if key not in _PARSERS:
        raise BrokerError(f"there is no setting {key!r}; the settings are {', '.join(_PARSERS)}")
    return _PARSERS[key]
