"""One spelling for a host, and every meaning that a server might give to a path."""

import ipaddress
import posixpath
import re
from functools import lru_cache
from urllib.parse import unquote, urlsplit

MAX_READINGS = 256
MAX_READING_CHARACTERS = 500_000

_AMBIGUOUS = re.compile(r"[%\\;#\0]|//|/\.")


@lru_cache(maxsize=1024)
def normal_host(host: str) -> str:
    """Lower case, ASCII, no final dot; IPv6 compressed and in brackets. Raises ValueError."""
    if ":" in host:
        address = ipaddress.IPv6Address(host.strip("[]"))
        return str(address.ipv4_mapped or f"[{address}]")
    if not host.isascii():
        host = host.encode("idna").decode()
    if not re.fullmatch(r"[\w.*-]*", host):
        raise ValueError(f"{host!r} is not a host name")
    return host.lower().rstrip(".")


def split_url(url: str) -> tuple[str, int, str]:
    """Host, port and path as a browser finds them, to which a backslash is a slash. Raises ValueError."""
    url = re.sub(r"^(https?):/*", r"\1://", url.strip().replace("\\", "/"), flags=re.IGNORECASE)
    parts = urlsplit(url if re.match(r"[A-Za-z][\w+.-]*://", url) else f"https://{url}")
    port = parts.port or (80 if parts.scheme == "http" else 443)
    return normal_host(unquote(parts.hostname or "")), port, parts.path or "/"


def without_dot_segments(path: str) -> str:
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join(kept)


_SERVER_HABITS = (
    unquote,
    without_dot_segments,
    lambda path: re.sub(r"//+", "/", path),
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub(r";[^/]*", "", path),
    lambda path: re.split(r"[?#\0]", path, maxsplit=1)[0],
)


def path_readings(path: str) -> list[str]:
    """The path as sent, then whatever any sequence of server habits makes of it.

    No single normal form is safe: `/admin/..%2Fpublic` is under /admin for one server and /public for
    the next. So a deny needs one reading to match and an allow needs all. Raises ValueError past the limits.
    """
    readings = [path]
    if _AMBIGUOUS.search(path):
        for reading in readings:  # grows as it is read
            readings += sorted({habit(reading) for habit in _SERVER_HABITS}.difference(readings))
            if len(readings) > MAX_READINGS or len(readings) * len(path) > MAX_READING_CHARACTERS:
                raise ValueError("the path can be read in too many ways")
    return readings


def normal_file_path(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")  # normpath keeps two leading slashes
