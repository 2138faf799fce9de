"""Reads words: quotes, escapes and everything that starts with `$` or a backtick."""

import re
from abc import ABC, abstractmethod
from typing import Self

from broker.policy.shell.syntax import (
    Arithmetic,
    Node,
    Part,
    Substitution,
    Text,
    TooComplex,
    Unparsable,
    Variable,
    Word,
)

MAX_DEPTH = 24

_WHOLE_PLAIN_WORD = re.compile(r"""[^ \t\n|&;()<>\\'"$`]++(?![\\'"$`]|[<>]\()""")
_UNQUOTED = re.compile(r"""[^ \t\n|&;()<>\\'"$`]+""")
_IN_QUOTES = re.compile(r'[^\\"$`]+')
_IN_HEREDOC = re.compile(r"[^\\$`]+")
_IN_BRACES = re.compile(r"""[^}\\'"$`<>]+|[<>](?!\()""")
_IN_ARITHMETIC = re.compile(r"""(?:[^()\\'"$`]|\([^()\\'"$`]*\))+""")
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_C_QUOTED = re.compile(r"\$'((?>(?:[^'\\]|\\.)*))'", re.S)
_C_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4}))|(.))", re.S)
_C_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_BACKTICKS = re.compile(r"`((?>(?:[^`\\]|\\.)*))`", re.S)
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*+(?!\\\n)|[0-9@*#?$!-])", re.A)
_BRACED = re.compile(r"\$\{([#!]?)(\w+|[@*#?$!-])(\[[\d@*]+\])?(:?[-+=?]|[#%/^,:@\[]|(?=\}))", re.A)


class Scanner(ABC):
    """A position in shell text. Words hold whole scripts, so the grammar is left to a subclass."""

    def __init__(self, text: str, depth: int) -> None:
        self.text = text
        self.position = 0
        self.depth = depth
        self.needs_bash = False  # another shell would read the text differently

    @abstractmethod
    def script(self) -> Node:
        """Read the whole text."""

    @abstractmethod
    def substitution(self) -> Node:
        """Read a script and its closing parenthesis."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def skip(self, token: str) -> bool:
        if found := self.text.startswith(token, self.position):
            self.position += len(token)
        return found

    def unexpected(self) -> Unparsable:
        rest = self.text[self.position : self.position + 20]
        return Unparsable(f"syntax not understood at {rest!r}" if rest else "the text ends too early")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooComplex("nested too deeply")

    def inner(self, text: str) -> Self:
        return type(self)(text, self.depth + 1)

    def word(self) -> Word | None:
        if plain := self.take(_WHOLE_PLAIN_WORD):
            return Word(plain[0], (Text(plain[0], False),))
        start = self.position
        parts = self.parts(_UNQUOTED, quoted=False)
        return Word(self.text[start : self.position], parts) if parts else None

    def heredoc_body(self) -> Word:
        return Word(self.text, self.parts(_IN_HEREDOC, quoted=True))

    def arithmetic(self, quoted: bool) -> Arithmetic:
        """Read what follows `((`."""
        expression = self.parts(_IN_ARITHMETIC, quoted=True)
        if not self.skip("))"):
            raise self.unexpected()
        return Arithmetic(expression, quoted)

    def parts(self, literal: re.Pattern[str], quoted: bool) -> tuple[Part, ...]:
        """Read up to the first character that is neither `literal` nor starts a quote or an expansion."""
        self.descend()
        parts: list[Part] = []
        while True:
            if found := self.take(literal):
                parts.append(Text(found[0], quoted))
            elif self.skip("\\\n"):
                continue
            elif (special := self._special(literal, quoted)) is not None:
                parts += special
            else:
                self.depth -= 1
                return tuple(parts)

    def _special(self, literal: re.Pattern[str], quoted: bool) -> tuple[Part, ...] | None:
        start = self.text[self.position : self.position + 1]
        if start == "$":
            return (self._dollar(quoted),)
        if start == "`":
            return (self._backticks(quoted, in_quotes=literal is _IN_QUOTES),)
        if start == "\\":
            escaped = self.text[self.position + 1 : self.position + 2]
            self.position += 1 + len(escaped)
            removable = not quoted or escaped in "\\$`" or (escaped == '"' and literal is _IN_QUOTES)
            return (Text(escaped if escaped and removable else "\\" + escaped, True),)
        if not quoted and self.skip('"'):
            inside = self.parts(_IN_QUOTES, quoted=True)
            if not self.skip('"'):
                raise self.unexpected()
            return inside or (Text("", True),)
        if quoted:
            return None
        if found := self.take(_SINGLE_QUOTED):
            return (Text(found[1], True),)
        if self.skip("<(") or self.skip(">("):
            self.needs_bash = True
            return (Substitution(self.substitution(), True, as_file=True),)
        return None

    def _dollar(self, quoted: bool) -> Part:
        if found := self.take(_VARIABLE):
            return Variable(found[1], quoted)
        if self.skip("$(("):
            return self.arithmetic(quoted)
        if self.skip("$("):
            return Substitution(self.substitution(), quoted)
        if found := self.take(_BRACED):
            operand = self.parts(_IN_BRACES, quoted)
            if not self.skip("}"):
                raise self.unexpected()
            return Variable(found[2], quoted, found[1] + ("[]" if found[3] else "") + found[4], operand)
        if not quoted and (found := self.take(_C_QUOTED)):
            self.needs_bash = True
            return Text(_C_ESCAPE.sub(_unescape, found[1]).partition("\0")[0], True)
        following = self.text[self.position + 1 : self.position + 3]
        if re.match(r"[{\[\w]|\\\n", following):
            raise self.unexpected()
        self.position += 1
        if following.startswith('"') and not quoted:  # $"text" is "text"
            self.needs_bash = True
            return Text("", True)
        return Text("$", quoted)

    def _backticks(self, quoted: bool, in_quotes: bool) -> Part:
        found = self.take(_BACKTICKS)
        # Whether `\"` loses its backslash depends on the quotes around, which is clear only in "...".
        if not found or (quoted and not in_quotes and '\\"' in found[1]):
            raise self.unexpected()
        inner = self.inner(re.sub(r'\\([\\`$"])' if in_quotes else r"\\([\\`$])", r"\1", found[1]))
        script = inner.script()
        self.needs_bash |= inner.needs_bash
        return Substitution(script, quoted)


def _unescape(escape: re.Match[str]) -> str:
    octal, byte, point, letter = escape.groups()
    if letter in _C_LETTERS:
        return _C_LETTERS[letter]
    if letter or (code := int(octal, 8) if octal else int(byte or point, 16)) > 127:
        raise Unparsable(f"the escape {escape[0]!r} is not understood")
    return chr(code)
