"""The proxy's scrubber, on a command's output."""

from _thread import LockType
from collections.abc import Iterable

from broker.scrub.scrubber import MIN_VALUE_BYTES, Mask, Scrubber
from broker.threads.launcher.relay import Filter

_MAX_SHOWN_EARLY = 2
_MIN_LINE_BYTES = 16


def mask_for(values: Iterable[bytes]) -> Mask | None:
    """Each value, and each long line of one: programs print single lines of a key, or indent them."""
    secrets = []
    for value in values:
        lines = (line.strip() for line in value.splitlines())
        secrets += [
            value.strip(),
            *(line for line in lines if len(line) >= _MIN_LINE_BYTES and line[:5] != b"-----"),
        ]
    stand_ins = {secret: b"*" * len(secret) for secret in secrets if len(secret) >= MIN_VALUE_BYTES}
    return Mask(stand_ins) if stand_ins else None


class Masking(Filter):
    def __init__(self, mask: Mask, on_terminal: bool, turn: LockType) -> None:
        self.scrubber = Scrubber(mask)
        self._on_terminal = on_terminal
        self._turn = turn  # The streams share one scanner, which takes one caller at a time.
        self._shown_early = 0

    def feed(self, data: bytes, last: bool = False) -> bytes:
        with self._turn:
            clean = self.scrubber.feed(data, last)
        skipped = min(self._shown_early, len(clean))
        self._shown_early -= skipped
        return clean[skipped:]

    def while_quiet(self) -> bytes:
        """A typed key must echo, though it may be a value's first. What follows it is masked all the same."""
        held = self.scrubber.held
        if not self._on_terminal or len(held) > _MAX_SHOWN_EARLY:
            return b""
        fresh, self._shown_early = held[self._shown_early :], len(held)
        return fresh

    def rest(self) -> bytes:
        return self.feed(b"", last=True)
