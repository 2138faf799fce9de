"""A compiled pattern, and an index that finds the few patterns worth trying on a text."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar
from unicodedata import normalize

import re2
from ahocorasick_rs import BytesAhoCorasick

WORD_BREAK = "\0"  # joins the words of a command, none of which can hold it
_NEEDLE_BYTES = 64
_HIDDEN_SPACES = str.maketrans(dict.fromkeys(" \t\n\f\r", "\x1f"))  # `.` and `\S` match it, a space does not

T = TypeVar("T")


class BadPattern(ValueError):
    pass


@dataclass(frozen=True)
class Matcher:
    """Always RE2, whose time is linear in the text, because an agent chooses the text."""

    expression: str
    needles: tuple[str, ...] = ()  # text that every match contains
    literal: bool = False  # written without a wildcard
    ignores_case: bool = False
    sees_word_breaks: bool = False  # otherwise they read as spaces
    spaces_part_words: bool = False  # so `git log.*` does not match the program `"git log/../x"`

    @cached_property
    def compiled(self) -> Any:
        options = re2.Options()
        options.log_errors = False
        options.dot_nl = options.never_capture = True
        options.case_sensitive = not self.ignores_case
        try:
            return re2.compile(self._comparable(self.expression), options)
        except re2.error as error:
            raise BadPattern(error.args[0].decode(errors="replace")) from None

    def matches(self, text: str) -> bool:
        if self.spaces_part_words:
            text = text.translate(_HIDDEN_SPACES)
        if not self.sees_word_breaks:
            text = text.replace(WORD_BREAK, " ")
        return self.compiled.fullmatch(self._comparable(text)) is not None

    def _comparable(self, text: str) -> bytes:
        """A file system that ignores case also ignores how an accent is encoded."""
        return _encoded(normalize("NFC", text) if self.ignores_case else text)


def regex_matcher(expression: str, *, spaces_part_words: bool = False) -> Matcher:
    Matcher(expression).compiled  # noqa: B018 - raises BadPattern
    # What follows a leading `.*` occurs somewhere in each match, so its fixed start is a needle too.
    rest = Matcher(re.sub(r"^\.\*(?=[\w /-])", "", expression))
    try:
        start: bytes = posixpath.commonprefix(rest.compiled.possiblematchrange(_NEEDLE_BYTES))
    except re2.error:  # no bound exists
        start = b""
    return Matcher(expression, (start.decode(errors="ignore"),), spaces_part_words=spaces_part_words)


class Index(Generic[T]):
    """Files each matcher under its rarest needle. One pass over a text then finds the candidates."""

    def __init__(self, entries: Sequence[tuple[Matcher, T]]) -> None:
        self._entries = entries
        needles = [[_folded(text)[-_NEEDLE_BYTES:] for text in entry[0].needles if text] for entry in entries]
        uses = Counter(needle for own in needles for needle in own)
        buckets: dict[bytes, list[int]] = {}
        for position, own in enumerate(needles):
            rarest = min(own, key=lambda needle: (len(needle) < 3, uses[needle], -len(needle)), default=b"")
            buckets.setdefault(rarest, []).append(position)
        self._always_tried = buckets.pop(b"", [])
        self._buckets = list(buckets.values())
        self._automaton = BytesAhoCorasick(list(buckets))

    def matching(self, text: str) -> list[tuple[Matcher, T]]:
        """The entries that match, in the order given."""
        found = self._automaton.find_matches_as_indexes(_folded(text), overlapping=True)
        if not found and not self._always_tried:
            return []
        positions = set(self._always_tried).union(*(self._buckets[at] for at in {hit[0] for hit in found}))
        return [self._entries[at] for at in sorted(positions) if self._entries[at][0].matches(text)]


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # a file name need not be valid Unicode


def _folded(text: str) -> bytes:
    return _encoded(normalize("NFD", text.replace(WORD_BREAK, " ").casefold()))
