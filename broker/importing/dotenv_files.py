"""Env files. python-dotenv decides what they say; this adds where they say it. Nothing is interpolated."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from dotenv.parser import Binding as Statement
from dotenv.parser import parse_stream

from broker.binding import VARIABLE
from broker.importing.entries import Document, Entry, Problem

_LINE_END = re.compile(r"\r\n?|\n")
_BEFORE_VALUE = re.compile(r"[^=]*=[^\S\r\n]*")
_QUOTED = re.compile(r"""'(?>(?:\\.|[^'\\]++)*)'|"(?>(?:\\.|[^"\\]++)*)\"""", re.DOTALL)
_DECLARATION = re.compile(r"#\s*fb:\s*(secret|setting)\b")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


class _Placed(NamedTuple):
    statement: Statement
    start: int
    first_line: int
    last_line: int


def read(text: str) -> Document:
    entries, problems, commented_out = [], [], []
    statements = _placed(text)
    for placed in statements:
        statement, _, first, last = placed
        if closer := _left_open(statement):
            # The lines up to its end are pieces of one value, though some look like variables.
            last = _line_with(closer, statements, last)
            problems.append(Problem(first, last, "a value of several lines needs double or single quotes"))
        elif statement.error or (statement.key is not None and statement.value is None):
            problems.append(Problem(first, last, "expected NAME=VALUE, with any quotes closed"))
        elif statement.key is None:
            commented_out += _within_comment(statement.original.string, first)
        elif not VARIABLE.fullmatch(statement.key):
            problems.append(Problem(first, last, "a variable's name has only letters, digits and _"))
        else:
            entries.append(_entry(placed, statement.key, statement.value or ""))
    line_end = _LINE_END.search(text)
    return Document(
        text, entries, problems, partial(_spell, line_end[0] if line_end else "\n"), commented_out
    )


def _placed(text: str) -> Iterator[_Placed]:
    start = 0
    for statement in parse_stream(io.StringIO(text, newline="")):
        raw, line = statement.original
        first = line + len(_LINE_END.findall(raw, 0, len(raw) - len(raw.lstrip())))
        yield _Placed(statement, start, first, first + len(_LINE_END.findall(raw.strip())))
        start += len(raw)


def _entry(placed: _Placed, variable: str, value: str) -> Entry:
    raw = placed.statement.original.string
    before = _BEFORE_VALUE.match(raw)
    assert before
    quoted = _QUOTED.match(raw, before.end())
    end = quoted.end() if quoted else before.end() + len(value)
    if quoted and "\r" in quoted[0]:  # The file's line ends are not the value's.
        value = _value_of(quoted[0]) or ""
    declared = _DECLARATION.search(raw, end)
    span = (placed.start + before.end(), placed.start + end)
    return Entry(variable, value, placed.first_line, *span, declared[1] if declared else "")


def _left_open(statement: Statement) -> str:
    """What ends a value that goes on over the next lines without quotes that python-dotenv knows."""
    raw = statement.original.string
    if not statement.error and (statement.key is None or re.match(r"[^=]*=\s*['\"]", raw)):
        return ""
    if "-----BEGIN " in raw and "-----END " not in raw:
        return "-----END "
    return "`" if re.match(r"[^=]*=\s*`[^`]*$", raw) else ""


def _line_with(closer: str, statements: Iterator[_Placed], last: int) -> int:
    for placed in statements:
        last = placed.last_line
        if closer in placed.statement.original.string:
            break
    return last


def _within_comment(comment: str, line: int) -> list[Entry]:
    found = _parse_one(comment.strip().lstrip("#")) if "=" in comment else None
    return [Entry(found.key, found.value, line)] if found and found.key and found.value else []


def _spell(line_end: str, value: str, replaced: str) -> str:
    """In the quotes that were there if that reads back the same, else with escapes."""
    quote = replaced[0] if replaced.startswith(("'", '"')) else ""
    plain = quote + value.replace("\n", line_end) + quote
    return plain if _value_of(plain) == value else f'"{value.translate(_ESCAPES)}"'


def _value_of(spelled: str) -> str | None:
    statement = _parse_one("_=" + _LINE_END.sub("\n", spelled))
    return statement.value if statement else None


def _parse_one(text: str) -> Statement | None:
    return next(parse_stream(io.StringIO(text, newline="")), None)
