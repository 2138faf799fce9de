"""The time that a signature claims. No I/O."""

import time
from collections.abc import Mapping
from email.utils import parsedate
from functools import lru_cache

_FORMAT = "%Y%m%dT%H%M%SZ"
_TOLERANCE_SECONDS = 60


def signed_timestamp(fields: Mapping[bytes, bytes]) -> bytes:
    if b"x-amz-date" in fields:
        return fields[b"x-amz-date"]
    try:
        date = parsedate(fields.get(b"date", b"").decode("latin-1"))
        return time.strftime(_FORMAT, date).encode() if date else b""
    except (ValueError, OverflowError):
        return b""


def current_timestamp(claimed: bytes, now: float) -> bytes:
    """The client's time if it is about now. Nobody gets a signature for a time of their choosing."""
    earliest, present, latest = _window(int(now))
    return claimed if len(claimed) == len(present) and earliest <= claimed <= latest else present


def has_lapsed(claimed: bytes, lifetime: int, now: float) -> bool:
    return claimed < time.strftime(_FORMAT, time.gmtime(now - lifetime)).encode()


@lru_cache(maxsize=1)
def _window(second: int) -> list[bytes]:
    offsets = (-_TOLERANCE_SECONDS, 0, _TOLERANCE_SECONDS)
    return [time.strftime(_FORMAT, time.gmtime(second + offset)).encode() for offset in offsets]
