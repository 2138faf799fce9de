"""The arithmetic of an audit log that several brokers write. No I/O.

Each broker appends to a lane that it alone holds, and each lane is a chain with its own floor and head. One
more anchor says how many lanes there are, so that a whole lane cannot vanish. A record's number is the time
and the lane: brokers need not agree on the next one, and the numbers still sort by time.
"""

import hmac
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from vault.chain import BREAK, FLOOR, HEAD, Chain, Link, Verdict

MAX_LANES = 64
LANES = "lanes"
_EPOCH_MS = 1_704_067_200_000  # 2024. From then, 69 years fit into the 53 bits that JavaScript counts in.
_PER_MS = 64 * MAX_LANES

AnchorRow = tuple[str, int, bytes, bytes]


class Position(NamedTuple):
    """A record of a lane, and how many the lane has had up to it."""

    seq: int = 0
    mac: bytes = b""
    records: int = 0


def seq_at(milliseconds: int) -> int:
    """The lowest number that a record of this time can have."""
    return (milliseconds - _EPOCH_MS) * _PER_MS


def next_seq(lane: int, head: Position, milliseconds: int) -> int:
    return max(seq_at(milliseconds) + lane, head.seq + MAX_LANES)


class Lanes:
    """The authentic anchors of one log."""

    def __init__(self, key: bytes, log_id: bytes) -> None:
        self._outer = Chain(key)
        self.log_id = log_id  # When the log was started. No lane of an earlier log fits into this one.
        self.chain = Chain(hmac.digest(key, b"log " + log_id, "sha256"))
        self.count = 0
        self.floors: dict[int, Position] = {}
        self.heads: dict[int, Position] = {}

    @classmethod
    def read(cls, key: bytes, rows: Sequence[Sequence[Any]]) -> "Lanes | None":
        if not (top := Chain(key).anchors(rows).get(LANES)):
            return None
        lanes = cls(key, top.mac)
        lanes.count = top.seq
        for name, (seq, packed) in lanes.chain.anchors(rows).items():
            end, lane = name.split()
            position = Position(seq, packed[:-8], int.from_bytes(packed[-8:]))
            (lanes.heads if end == HEAD else lanes.floors)[int(lane)] = position
        return lanes

    def __len__(self) -> int:
        return sum(head.records - self.floors.get(lane, head).records for lane, head in self.heads.items())

    def __bool__(self) -> bool:
        return True

    def count_row(self) -> AnchorRow:
        link = Link(self.count, self.log_id)
        return (LANES, *link, self._outer.tag(LANES, link))

    def anchor_row(self, end: str, lane: int, position: Position) -> AnchorRow:
        name, link = f"{end} {lane}", Link(position.seq, position.mac + position.records.to_bytes(8))
        return (name, *link, self.chain.tag(name, link))

    def is_anchored(self, lane: int) -> bool:
        return lane in self.floors and lane in self.heads

    def raise_floor(self, row: Sequence[Any]) -> bool:
        """Step over this record, if it is the authentic next one of its lane."""
        seq, at, event, about, body, mac = row
        last = self.floors.get(seq % MAX_LANES)
        if last is None or not self.chain.is_authentic(last.mac, seq, at, event, about, body, mac):
            return False
        self.floors[seq % MAX_LANES] = Position(seq, mac, last.records + 1)
        return True

    def floor_rows(self) -> list[AnchorRow]:
        return [self.anchor_row(FLOOR, lane, floor) for lane, floor in self.floors.items()]

    def verify(self, rows: Iterable[Sequence[Any]]) -> Verdict:
        """Walks the floors up to the heads."""
        if not all(map(self.is_anchored, range(self.count))):
            return Verdict(0, "an anchor of the log was altered or removed")
        count = 0
        for row in rows:
            if not self.raise_floor(row):
                return Verdict(count, f"record {row[0]} was edited or moved, or one before it was removed")
            if row[2] == BREAK:
                return Verdict(count, f"the log was altered, damaged or deleted before record {row[0]}")
            count += 1
        for lane, reached in self.floors.items():
            if reached != (head := self.heads.get(lane, Position())):
                return Verdict(
                    count, f"lane {lane} should end at record {head.seq}, but ends at {reached.seq}"
                )
        return Verdict(count)
