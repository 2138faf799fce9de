"""Where the database is. An address may hold a password, so no message quotes what was typed."""

import ipaddress
import os
import re
from collections.abc import Mapping

import certifi
import psycopg
from psycopg.conninfo import conninfo_to_dict

from vault.errors import BadInput

Address = Mapping[str, str]  # libpq's parameters

_FILES = ("passfile", "sslrootcert", "sslcert", "sslkey", "sslcrl")
_FORM = "write the database as postgresql://USER@HOST[:PORT]/NAME[?OPTION=VALUE&...], with libpq's options"


def parse(url: str) -> dict[str, str]:
    if not url.startswith(("postgresql://", "postgres://")):
        raise BadInput(_FORM)
    try:
        address = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        raise BadInput(_FORM) from None
    # A password with a bare @ or / spills into the other parts, which messages do show.
    shown = address.get("host", "") + address.get("dbname", "")
    if "@" in shown or not re.fullmatch("[0-9,]*", address.get("port", "")):
        raise BadInput(f"{_FORM}; in a password, write @ as %40 and / as %2F")
    if not (address.get("host") and address.get("dbname") and shown.isprintable()):
        raise BadInput(_FORM)
    if "service" in address:
        raise BadInput("a service file would hide where the database is; write its options in the URL")
    # The broker runs in another folder.
    files = {name: path for name in _FILES if (path := address.get(name, "system")) != "system"}
    return address | {name: os.path.abspath(os.path.expanduser(path)) for name, path in files.items()}


def describe(address: Address) -> str:
    port = f":{address['port']}" if "port" in address else ""
    return f"the database {address['dbname']} at {address['host']}{port}"


def with_tls_defaults(address: Address) -> dict[str, str]:
    """Another machine must prove its name, unless the address itself chooses an `sslmode`."""
    hosts = f"{address['host']},{address.get('hostaddr', 'localhost')}".split(",")
    if all(map(_is_this_machine, hosts)) or address.get("sslmode", "verify-full") != "verify-full":
        return dict(address)
    # libpq would take GSS encryption in place of TLS.
    return {"sslmode": "verify-full", "sslrootcert": certifi.where(), "gssencmode": "disable", **address}


def _is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.startswith("/")
