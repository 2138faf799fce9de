"""Finding every form of some values in a run of bytes, and the places where one may be starting."""

import os

import hyperscan

from broker.scrub import wrapping
from broker.scrub.forms import WRAPPABLE_FORMS, forms

_HEAD_BYTES = 32  # Hyperscan finds where a form may start, however long the form is.
# With fewer literals, Hyperscan picks a matcher that is half as fast on text.
_MIN_CLUES = 64

Match = tuple[int, int, int]  # start, end and pattern number


class Needles:
    """Compiled once, and shared by all leases."""

    def __init__(self, values: tuple[bytes, ...]) -> None:
        sources: dict[bytes, tuple[int, int]] = {}
        for value_number, value in enumerate(values):
            for form_number, form in enumerate(forms(value)):
                sources.setdefault(form, (value_number, form_number))
        self.patterns = list(sources)
        self.sources = list(sources.values())
        self._wrappable = {number for number, (_, form) in enumerate(self.sources) if form < WRAPPABLE_FORMS}

        # A clue is a literal, with the patterns that it points to and how far into each it lies.
        clues: dict[bytes, list[tuple[int, int]]] = {}
        for number, pattern in enumerate(self.patterns):
            head = pattern[:_HEAD_BYTES]
            # A line break can spoil only one half of a head.
            middle = len(head) // 2 if number in self._wrappable else len(head)
            for offset, literal in ((0, head[:middle]), (middle, head[middle:])):
                if literal:
                    clues.setdefault(literal, []).append((number, offset))
        while 0 < len(clues) < _MIN_CLUES:
            clues[os.urandom(_HEAD_BYTES // 2)] = []
        self._clues = list(clues.items())
        self._index = hyperscan.Database()
        expressions = [b"".join(b"\\x%02x" % byte for byte in literal) for literal in clues]
        if expressions:  # Hyperscan takes no empty list.
            self._index.compile(expressions, ids=list(range(len(expressions))))
        self._seen: list[tuple[int, int]] = []
        self._beginnings = {
            pattern[:size] for pattern in self.patterns for size in range(1, min(len(pattern), _HEAD_BYTES))
        }

    def find(self, data: bytes) -> list[Match]:
        """Leftmost first, then longest first. One that `data` cuts short has its end past that of `data`."""
        if self._clues:
            self._index.scan(data, self._note_clue)
        if not self._seen:
            return []
        seen, self._seen = self._seen, []
        found: set[Match] = set()
        for clue, clue_end in seen:
            literal, leads = self._clues[clue]
            for number, offset in leads:
                pattern, start = self.patterns[number], clue_end - len(literal) - offset
                if number in self._wrappable:
                    slack = wrapping.MAX_BREAK_BYTES if offset else 0
                    found.update(self._across_lines(data, number, start - slack, start))
                elif pattern.startswith(data[start : start + len(pattern)]):
                    found.add((start, start + len(pattern), number))
        return sorted(found, key=lambda match: (match[0], -match[1]))

    def open_ends(self, before: bytes, data: bytes) -> list[int]:
        """Where endings of `data` begin that are too short for `find`, and could yet become a value."""
        size = len(data)
        starts = [at for at in range(max(size - _HEAD_BYTES, 0), size) if data[at:] in self._beginnings]
        if wrapping.ends_a_full_line(before, data):
            first = size - _HEAD_BYTES - wrapping.MAX_BREAK_BYTES
            for number in self._wrappable:
                starts += [at for at, end, _ in self._across_lines(data, number, first, size) if end > size]
        return starts

    def _across_lines(self, data: bytes, number: int, first: int, last: int) -> list[Match]:
        pattern = self.patterns[number]
        starts = wrapping.starts_between(data, pattern, first, last) if last >= 0 else ()
        return [(at, end, number) for at in starts if (end := wrapping.follow(data, at, pattern))]

    def _note_clue(self, clue: int, _start: int, end: int, _flags: int, _context: object) -> None:
        self._seen.append((clue, end))
