"""Glob syntax, translated to RE2 piece by piece."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from broker.policy.matcher import WORD_BREAK, BadPattern, Matcher


class Syntax(NamedTuple):
    """A piece of regular expression. Every other piece is literal text."""

    expression: str
    wildcard: bool = True  # False for what a pattern implies, such as the children of a folder


Piece = str | Syntax

ANYTHING = Syntax(".*")
CHILDREN = Syntax("(?:/.*)?", wildcard=False)

_WORD_PART = re.compile(r"""(\s+)|'([^']*)'|"((?:\\.|[^"\\])*)"|((?:\\.|[^\s'"\\])+)|(.)""", re.DOTALL)
_SHELL_OPERATOR = re.compile(r"[;&|<>]")
_PATH_TOKEN = re.compile(r"\\.|\*+|\[[!^]?[^\]]+\]|[^\\*?\[{},]+|.", re.DOTALL)


def assemble(
    pieces: Iterable[Piece], *, ignores_case: bool = False, sees_word_breaks: bool = False
) -> Matcher:
    expression, needles, literal = "", [], True
    for _, run in groupby(pieces, type):
        text = ""
        for piece in run:
            if isinstance(piece, str):
                text += piece
            else:
                expression += piece.expression
                literal = literal and not piece.wildcard
        if text:
            expression += re.escape(text)
            needles.append(text)
    return Matcher(expression, tuple(needles), literal, ignores_case, sees_word_breaks)


def text_pieces(glob: str, star: Syntax = ANYTHING) -> list[Piece]:
    """`*` is any text, and a backslash makes the next character literal."""
    tokens = re.findall(r"\\.|\*+|[^\\*]+|\\", glob, re.DOTALL)
    return [star if token[0] == "*" else _unescaped(token) for token in tokens]


def split_words(glob: str) -> list[list[Piece]]:
    """Split as a shell does. `*` is literal inside single quotes or after a backslash."""
    words: list[list[Piece]] = [[]]
    for part in _WORD_PART.finditer(glob.strip()):
        space, single_quoted, double_quoted, bare, stray = part.groups()
        if stray:
            raise BadPattern(f"{stray} is not closed")
        if bare and _SHELL_OPERATOR.search(re.sub(r"\\.", "", bare)):
            raise BadPattern("a pattern is for one command, without pipes, chains or redirects")
        if space:
            words.append([])
        else:
            words[-1] += [single_quoted] if single_quoted else text_pieces(double_quoted or bare or "")
    return words


def command_matcher(words: list[list[Piece]], *, broad: bool) -> Matcher:
    """Only the narrow form tells `git pull x` from `git 'pull x'`."""
    separator = " " if broad else WORD_BREAK
    pieces = list(words[0])
    for position, word in enumerate(words[1:], 1):
        if broad and _may_come_later(word, position):
            pieces.append(Syntax("(?: .*)?", wildcard=False))
        optional = word == [ANYTHING] and (broad or word is words[-1])
        pieces += [Syntax(f"(?:{separator}.*)?")] if optional else [separator, *word]
    return assemble(pieces, sees_word_breaks=not broad)


def _may_come_later(word: list[Piece], position: int) -> bool:
    """`git push origin --force` is `git push --force origin`, but `git grep -c` is not `git -c`."""
    start = word[0] if word and isinstance(word[0], str) else ""
    return start.startswith("-" if position > 1 else "--")


def component_pieces(glob: str) -> list[Piece]:
    """One component of a file path, with `*`, `?`, `[a-z]` and `{a,b}`."""
    open_groups: list[list[list[Piece]]] = [[[]]]  # each group is a list of alternatives
    for token in _PATH_TOKEN.findall(glob):
        nested = len(open_groups) > 1
        if token == "{":
            open_groups.append([[]])
        elif token == "," and nested:
            open_groups[-1].append([])
        elif token == "}" and nested:
            choices = "|".join(assemble(choice).expression for choice in open_groups.pop())
            open_groups[-1][-1].append(Syntax(f"(?:{choices})", wildcard="*" in glob))
        else:
            open_groups[-1][-1].append(_path_piece(token))
    if len(open_groups) > 1:
        raise BadPattern("{ is not closed within its path component")
    return open_groups[0][0]


def _path_piece(token: str) -> Piece:
    if token[0] in "*?":
        return Syntax("[^/]" if token == "?" else "[^/]*")
    if token == "[":
        raise BadPattern("[ is not closed")
    if token[0] != "[":
        return _unescaped(token)
    negated = token[1] in "!^"
    members = re.escape(token[1 + negated : -1]).replace("\\-", "-")
    expression = f"[^{members}/]" if negated else f"[{members}]"
    Matcher(expression).compiled  # noqa: B018 - raises BadPattern
    return Syntax(expression)


def _unescaped(token: str) -> str:
    return token[-1] if token[0] == "\\" else token


def escape_text(text: str) -> str:
    return re.sub(r"[\\*]", r"\\\g<0>", text)


def escape_path(path: str) -> str:
    return re.sub(r"[\\*?\[{]", r"\\\g<0>", path)
