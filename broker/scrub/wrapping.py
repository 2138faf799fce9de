"""Following base64 or hex across line breaks, whatever the width and wherever its line began."""

import re
from collections.abc import Iterator

MAX_BREAK_BYTES = 36
# Encoders wrap at 60 columns or more. What is shorter and ends in a line break is an ordinary line.
LINE_BYTES = 56

_BREAK = rb"(?:\r?\n|(?:\\r)?\\n)[ \t]{0,32}"  # as it is or inside a JSON string, and any indent
_START_OF_BREAK = rb"(?:\r|\\|\\r|\\r\\)\Z"
_GAP = re.compile(b"%b|%b" % (_BREAK, _START_OF_BREAK))
_FIRST_OF_GAP = re.compile(rb"[\r\n\\]")  # far quicker to look for
_RUN = re.compile(rb"[A-Za-z0-9+/_-]*")
_ENDING_BYTES = 2 * LINE_BYTES + MAX_BREAK_BYTES


def starts_between(data: bytes, text: bytes, first: int, last: int) -> Iterator[int]:
    at = data.find(text[0], max(first, 0), last + 1)
    while at >= 0:
        yield at
        at = data.find(text[0], at + 1, last + 1)


def follow(data: bytes, at: int, text: bytes) -> int | None:
    """Where `text` ends if it starts at `at`. Past the end of `data` if only more bytes can tell."""
    done = 0
    while True:
        run = _RUN.match(data, at, at + len(text) - done)
        if not (run and run[0] and text.startswith(run[0], done)):
            return None
        at, done = run.end(), done + len(run[0])
        if done == len(text):
            return at
        gap = _GAP.match(data, at)
        at = gap.end() if gap else at
        if at == len(data):
            return at + 1


def ends_a_full_line(before: bytes, data: bytes) -> bool:
    """Whether a line of encoded text ends shortly before `data` does."""
    ending = (before + data[-_ENDING_BYTES:])[-_ENDING_BYTES:]
    if not _FIRST_OF_GAP.search(ending, LINE_BYTES):
        return False
    line_ends = (gap.start() for gap in _GAP.finditer(ending, LINE_BYTES))
    return any(_RUN.fullmatch(ending, end - LINE_BYTES, end) for end in line_ends)


def rewrapped(text: bytes, like: bytes) -> bytes:
    """`text` with the line breaks of `like`, which is as long without them."""
    for gap in _GAP.finditer(like):
        text = text[: gap.start()] + gap[0] + text[gap.start() :]
    return text
