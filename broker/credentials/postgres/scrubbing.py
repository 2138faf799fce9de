"""Scrubbing what a server sends, message by message. No I/O."""

import struct
from collections.abc import Callable

from broker.scrub.scrubber import Mask, Scrubber

_HEADER_BYTES = 5
_length_at = struct.Struct("!xI").unpack_from
_TAIL_BYTES = 128 * 1024  # more than any spelling of a password


class MessageScrubber:
    """A whole message is never held back, since the client may be waiting for just that one.

    Of an unfinished one, a fixed length is. Were it only what looks like the password's start, a query could
    end a packet with a guess and learn the password letter by letter.
    """

    def __init__(self, current_mask: Callable[[], Mask | None]) -> None:
        self._current_mask = current_mask
        self._mask: Mask | None = None
        self._scrubber: Scrubber | None = None
        self._earlier_count = 0
        self._header = b""  # the start of one
        self._missing = 0  # of the current message's body
        self._tail = b""  # scrubbed, and not yet released

    @property
    def count(self) -> int:
        return self._earlier_count + (self._scrubber.count if self._scrubber else 0)

    def feed(self, data: bytes) -> bytes:
        if not self._missing and (mask := self._current_mask()) is not self._mask:
            self._earlier_count, self._mask = self.count, mask
            self._scrubber = Scrubber(mask) if mask else None
        data = self._header + data
        whole, known = self._advance(data)
        self._header = data[known:]
        scrubber = self._scrubber
        if scrubber is None:
            return data[:known]
        released = b""
        if whole:
            released, self._tail = self._tail + scrubber.feed(data[:whole], True), b""
        if known > whole:
            unfinished = self._tail + scrubber.feed(data[whole:known])
            cut = max(0, len(unfinished) + len(scrubber.held) - _TAIL_BYTES)
            released, self._tail = released + unfinished[:cut], unfinished[cut:]
        return released

    def _advance(self, data: bytes) -> tuple[int, int]:
        """Where the last whole message ends, and where a header starts that is not whole yet."""
        size, end, whole = len(data), self._missing, 0
        while end <= size - _HEADER_BYTES:
            whole = end
            end += 1 + _length_at(data, end)[0]
        self._missing = max(0, end - size)
        return (whole, size) if end > size else (end, end)
