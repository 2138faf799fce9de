"""Replacing values in a stream of bytes. Lengths never change, so framing stays true."""

from collections.abc import Mapping
from functools import lru_cache

from broker.scrub.forms import forms
from broker.scrub.needles import Needles
from broker.scrub.wrapping import LINE_BYTES, rewrapped

# Shorter values would turn up by chance, and scrubbing them would corrupt what they turn up in.
MIN_VALUE_BYTES = 6

_compile = lru_cache(maxsize=256)(Needles)
forget_values = _compile.cache_clear


class Mask:
    """What to look for, and what to show instead."""

    def __init__(self, stand_ins: Mapping[bytes, bytes]) -> None:
        self.stand_ins = stand_ins
        self.needles = _compile(tuple(stand_ins))
        self._replacements: dict[int, bytes] = {}

    def replacement(self, pattern_number: int, found: bytes) -> bytes:
        length = len(self.needles.patterns[pattern_number])
        if pattern_number not in self._replacements:
            value_number, form_number = self.needles.sources[pattern_number]
            form = forms(list(self.stand_ins.values())[value_number])[form_number]
            self._replacements[pattern_number] = form.ljust(length, b"0")[:length]
        shown = self._replacements[pattern_number]
        return shown if len(found) == length else rewrapped(shown, like=found)


class Scrubber:
    """One stream. It holds back only an ending that could be the start of a value."""

    __slots__ = ("_before", "_mask", "count", "held")

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._before = b""  # the last bytes that were released
        self.held = b""
        self.count = 0

    def feed(self, data: bytes, last: bool = False) -> bytes:
        needles = self._mask.needles
        data, self.held = self.held + data, b""
        matches = needles.find(data)
        if last and not matches:
            return data
        size = len(data)
        open_ends = [] if last else needles.open_ends(self._before, data)
        open_ends += [start for start, end, _ in matches if end > size and not last]
        release = min(open_ends, default=size)
        pieces: list[bytes] = []
        position = 0
        for start, end, pattern_number in matches:
            if start >= release:
                break
            if start < position or end > size:
                continue
            pieces += (data[position:start], self._mask.replacement(pattern_number, data[start:end]))
            position = end
            self.count += 1
            if end > release:
                release = min((at for at in open_ends if at >= end), default=size)
        self.held = data[release:]
        self._before = (self._before + data[max(release - LINE_BYTES, 0) : release])[-LINE_BYTES:]
        return b"".join([*pieces, data[position:release]]) if pieces else data[:release]
