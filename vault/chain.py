"""The arithmetic of the audit log's keyed hash chain. No I/O.

Each record's MAC covers the one before it. Two anchors, the floor and the head, pin both ends, so that
cutting records off either end shows too.
"""

import hashlib
import hmac
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

HEAD = "head"
FLOOR = "floor"
# Written when the log was found without its head, so that carrying on cannot hide the loss.
BREAK = "break"
_EVENT = re.compile("[a-z ]+")  # so that it cannot pass for the field after it, a number or None

# Milliseconds since 1970, the event, the record that this one follows up, and a JSON object.
Entry = tuple[int, str, int | None, str]


class Link(NamedTuple):
    seq: int
    mac: bytes


START = Link(0, b"")


@dataclass(frozen=True)
class Verdict:
    records: int
    problem: str | None = None


class Chain:
    def __init__(self, key: bytes) -> None:
        self._keyed = hashlib.blake2b(key=key, digest_size=16)

    def mac(self, previous: bytes, seq: int, at: int, event: str, about: int | None, body: str) -> bytes:
        digest = self._keyed.copy()
        digest.update(f"record {previous.hex()} {seq} {at} {event} {about} {body}".encode())
        return digest.digest()

    def is_authentic(
        self, previous: bytes, seq: int, at: int, event: str, about: int | None, body: str, mac: object
    ) -> bool:
        return _is_unambiguous(at, event, about) and _same(
            mac, self.mac(previous, seq, at, event, about, body)
        )

    def tag(self, anchor: str, link: Link) -> bytes:
        digest = self._keyed.copy()
        digest.update(f"anchor {anchor} {link.seq} {link.mac.hex()}".encode())
        return digest.digest()

    def journal_tag(self, head: Link, before: int, text: bytes) -> bytes:
        digest = self._keyed.copy()
        digest.update(f"journal {head.mac.hex()} {before} ".encode() + text)
        return digest.hexdigest().encode()

    def anchors(self, rows: Iterable[Sequence[Any]]) -> dict[str, Link]:
        """The authentic ones among the stored anchors."""
        return {
            name: Link(seq, mac)
            for name, seq, mac, tag in rows
            if isinstance(mac, bytes) and _same(tag, self.tag(name, Link(seq, mac)))
        }

    def verify(self, anchors: dict[str, Link], rows: Iterable[Sequence[Any]]) -> Verdict:
        if FLOOR not in anchors or HEAD not in anchors:
            return Verdict(0, "an anchor of the log was altered or removed")
        last, count = anchors[FLOOR], 0
        for seq, at, event, about, body, mac in rows:
            if seq != last.seq + 1:
                return Verdict(count, f"record {last.seq + 1} was removed")
            if not self.is_authentic(last.mac, seq, at, event, about, body, mac):
                return Verdict(count, f"record {seq} was edited or moved")
            if event == BREAK:
                return Verdict(count, f"the log was altered, damaged or deleted before record {seq}")
            last, count = Link(seq, mac), count + 1
        if last != anchors[HEAD]:
            return Verdict(count, f"the log should end at record {anchors[HEAD].seq}, but ends at {last.seq}")
        return Verdict(count)


def _is_unambiguous(at: object, event: object, about: object) -> bool:
    # SQLite keeps any type in any column. The text "None" in `about` would have the MAC of a NULL, and
    # hide its record from every listing.
    return isinstance(at, int) and isinstance(about, int | None) and bool(_EVENT.fullmatch(str(event)))


def _same(stored: object, expected: bytes) -> bool:
    return isinstance(stored, bytes) and hmac.compare_digest(stored, expected)
