"""Replacing values in a stream of bytes. Lengths never change, so framing stays true."""

from collections.abc import Mapping
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from broker.scrub.forms import forms

# Shorter values would turn up by chance, and scrubbing them would corrupt what they turn up in.
MIN_VALUE_BYTES = 6
_MAX_DFA_BYTES = 16_384  # A DFA is fastest, but takes some hundred bytes of table for each one here.


class _Needles:
    """Every form of some values, compiled once and shared by all leases."""

    def __init__(self, values: tuple[bytes, ...]) -> None:
        sources: dict[bytes, tuple[int, int]] = {}
        for value_number, value in enumerate(values):
            for form_number, form in enumerate(forms(value)):
                sources.setdefault(form, (value_number, form_number))
        self.patterns = list(sources)
        self.sources = list(sources.values())
        small = sum(map(len, self.patterns)) <= _MAX_DFA_BYTES
        kind = Implementation.DFA if small else Implementation.ContiguousNFA
        self.find = BytesAhoCorasick(self.patterns, MatchKind.LeftmostLongest, kind).find_matches_as_indexes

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
        for pattern_number, start, end in needles.find(data):
            if start >= release:
                break
            pieces += (data[position:start], self._mask.replacement(pattern_number))
            position = end
            self.count += 1
            if end > release:
                release = needles.open_end(data, end)
        self.held = data[release:]
        return b"".join([*pieces, data[position:release]]) if pieces else data[:release]
