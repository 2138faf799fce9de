"""A database's URL: what the broker needs of it, and what the child gets in its place. No I/O."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from broker.binding import with_default_port
from broker.errors import BrokerError
from broker.hosts import Origin, is_loopback, parse_authority
from broker.scrub.scrubber import MIN_VALUE_BYTES

PORT = 5432
_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?(?:\+\w+)?)://(?P<user>[^:/?\s]+):(?P<password>[^/\s]+)@(?P<host>[^@/?\s]+)"
    r"(?:/(?P<database>[^?@\s]*))?(?:\?(?P<query>\S*))?"
)
_MAX_BYTES = 4096
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify")
# These concern the way to the server, which is the broker's business.
_OF_THE_WAY = re.compile(r"ssl.*|channel_binding|gss.*|require_auth|requiressl|oauth_.*|scram_.*")
_OVERRIDING = ("host", "hostaddr", "port", "user", "password", "dbname", "service", "passfile")
_LIKE_DATA = re.compile(r"[A-Za-z_-]{,15}|[0-9]{,15}")


@dataclass(frozen=True)
class Url:
    scheme: str
    user: str
    password: str = field(repr=False)
    origin: Origin  # its scheme is http if the way there is plain, which it can be only on loopback
    database: str  # empty if the URL names none, and the role may then use any
    parameters: tuple[str, ...]  # those for the child, as they were spelled

    @classmethod
    def parse(cls, value: bytes) -> "Url":
        match = _URL.fullmatch(value.decode(errors="replace")) if len(value) <= _MAX_BYTES else None
        if not match:
            raise BrokerError(
                "a postgres secret is a URL, postgres://USER:PASSWORD@HOST[:PORT]/DATABASE, "
                "with any / or space in the password percent-encoded"
            )
        if re.search(r"@.*\?", match["password"]):  # As in u:pw@a.example?name=me@b.example
            raise BrokerError(
                "the URL could name two hosts; percent-encode any @ that is not before the host"
            )
        origin = parse_authority("https", with_default_port(match["host"], PORT))
        if origin is None:
            raise BrokerError("the URL must name one host, by name or address")
        pairs = {unquote(pair.partition("=")[0]): pair for pair in (match["query"] or "").split("&") if pair}
        if overriding := next((name for name in _OVERRIDING if name in pairs), None):
            raise BrokerError(f"the URL's parameter {overriding} would override its first part; leave it out")
        if pairs.keys() & {"sslcert", "sslkey", "sslidentity"}:
            raise BrokerError("fb logs in with a password alone, and this URL names a client certificate")
        user, password, database = (unquote(match[part] or "") for part in ("user", "password", "database"))
        if re.search("[\0\ufffd]", user + password + database):
            raise BrokerError("the URL's user, password and database must be UTF-8 text")
        if not _takes_tls(origin, pairs):
            origin = origin._replace(scheme="http")
        kept = [pair for name, pair in pairs.items() if not _OF_THE_WAY.fullmatch(name)]
        # Some drivers insist on TLS unless told, and some of SQLAlchemy's do not know the parameter.
        kept += ["sslmode=disable"] * ("sslmode" in pairs or "+" not in match["scheme"])
        return cls(match["scheme"], user, password, origin, database, tuple(kept))

    @property
    def address(self) -> str:
        return f"{self.origin.bracketed_host}:{self.origin.port}"

    @property
    def can_be_scrubbed(self) -> bool:
        """Replacing a mere word or number would corrupt rows, and so give the password away."""
        named = any(self.password in name for name in (self.user, self.database))
        return not (named or len(self.password) < MIN_VALUE_BYTES or _LIKE_DATA.fullmatch(self.password))

    def for_child(self, password: str, address: str) -> str:
        login, database = f"{quote(self.user, safe='')}:{password}", quote(self.database, safe="")
        return f"{self.scheme}://{login}@{address}/{database}?{'&'.join(self.parameters)}".removesuffix("?")


def with_password(value: bytes, password: str) -> bytes:
    match = _URL.fullmatch(text := value.decode())
    assert match
    return (
        text[: match.start("password")] + quote(password, safe="") + text[match.end("password") :]
    ).encode()


def _takes_tls(origin: Origin, pairs: dict[str, str]) -> bool:
    unnamed = "require" if pairs.get("ssl") in ("ssl=true", "ssl=require") else "prefer"
    mode = pairs.get("sslmode", unnamed).rpartition("=")[2]
    if mode not in _MODES:
        raise BrokerError(f"the URL's sslmode is none of {', '.join(_MODES[:-1])}")
    if mode == "disable" and not is_loopback(origin.host):
        raise BrokerError("the URL turns TLS off, and fb logs in without it only on loopback")
    return not is_loopback(origin.host) or mode not in _MODES[:3]
