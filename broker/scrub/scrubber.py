"""Replacing values in a stream of bytes. Lengths never change, so framing stays true."""

from collections.abc import Mapping
from functools import lru_cache

import hyperscan

from broker.scrub.forms import forms

# Shorter values would turn up by chance, and scrubbing them would corrupt what they turn up in.
MIN_VALUE_BYTES = 6
_INDEXED_BYTES = 32  # Hyperscan finds where a form may start, however long the form is.


class _Needles:
    """Every form of some values, compiled once and shared by all leases."""

    def __init__(self, values: tuple[bytes, ...]) -> None:
        sources: dict[bytes, tuple[int, int]] = {}
        for value_number, value in enumerate(values):
            for form_number, form in enumerate(forms(value)):
                sources.setdefault(form, (value_number, form_number))
        self.patterns = list(sources)
        self.sources = list(sources.values())
        starts = [pattern[:_INDEXED_BYTES] for pattern in self.patterns]
        self._index = hyperscan.Database()
        expressions = [b"".join(b"\\x%02x" % byte for byte in start) for start in starts]
        self._index.compile(expressions, ids=list(range(len(expressions))))
        self._candidates: list[tuple[int, int]] = []

    def find(self, data: bytes) -> list[tuple[int, int, int]]:
        """The start, end and pattern number of each occurrence: leftmost first, then longest first."""
        self._index.scan(data, self._note_candidate)
        if not self._candidates:
            return []
        candidates, self._candidates = self._candidates, []
        found = []
        for number, index_end in candidates:
            pattern = self.patterns[number]
            start = index_end - min(len(pattern), _INDEXED_BYTES)
            if data.startswith(pattern, start):
                found.append((start, start + len(pattern), number))
        return sorted(found, key=lambda match: (match[0], -match[1]))

    def _note_candidate(self, number: int, _start: int, end: int, _flags: int, _context: object) -> None:
        self._candidates.append((number, end))

    def open_end(self, data: bytes, start: int) -> int:
        """Where the longest ending of `data` begins that more bytes could turn into a value."""
        earliest = size = len(data)
        view = memoryview(data)
        for pattern in self.patterns:
            at = data.find(pattern[0], max(start, size - len(pattern) + 1), earliest)
            while at >= 0 and not pattern.startswith(view[at:]):
                at = data.find(pattern[0], at + 1, earliest)
            if at >= 0:
                earliest = at
        return earliest


_compile = lru_cache(maxsize=256)(_Needles)
forget_values = _compile.cache_clear


class Mask:
    """What to look for, and what to show instead."""

    def __init__(self, stand_ins: Mapping[bytes, bytes]) -> None:
        self.needles = _compile(tuple(stand_ins))
        self._stand_ins = list(stand_ins.values())
        self._replacements: dict[int, bytes] = {}

    def replacement(self, pattern_number: int) -> bytes:
        if pattern_number not in self._replacements:
            value_number, form_number = self.needles.sources[pattern_number]
            length = len(self.needles.patterns[pattern_number])
            form = forms(self._stand_ins[value_number])[form_number]
            self._replacements[pattern_number] = form.ljust(length, b"0")[:length]
        return self._replacements[pattern_number]


class Scrubber:
    """One stream. It holds back only an ending that could be the start of a value."""

    __slots__ = ("_mask", "count", "held")

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self.held = b""
        self.count = 0

    def feed(self, data: bytes, last: bool = False) -> bytes:
        needles = self._mask.needles
        data = self.held + data
        release = len(data) if last else needles.open_end(data, 0)
        pieces: list[bytes] = []
        position = 0
        for start, end, pattern_number in needles.find(data):
            if start >= release:
                break
            if start < position:
                continue
            pieces += (data[position:start], self._mask.replacement(pattern_number))
            position = end
            self.count += 1
            if end > release:
                release = needles.open_end(data, end)
        self.held = data[release:]
        return b"".join([*pieces, data[position:release]]) if pieces else data[:release]
