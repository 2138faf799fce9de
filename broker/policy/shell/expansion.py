"""Turns words into arguments, in bash's order: braces, tilde, substitutions, splitting, globs."""

import re
from collections.abc import Callable, Iterator

from broker.policy.shell.braces import expand_braces
from broker.policy.shell.budget import Budget
from broker.policy.shell.disk import WILDCARD, Disk
from broker.policy.shell.syntax import Arithmetic, Node, Part, Substitution, Text, Variable, Word
from broker.policy.shell.table import fits
from broker.policy.shell.values import PIPE, Value, World, unknown

_ACTIVE = re.compile(r"[{~*?\[]")
_TILDE_IN_ASSIGNMENT = re.compile(r"\w+\+?=(?:.*:)?~", re.S)
# The other operators assign, print, or evaluate a value as code.
_HARMLESS_OPERATOR = re.compile(r"(?:#?\[\]|#)?(?::?[-+]|[#%/^,])?")
_ARITHMETIC = re.compile(r"(?:[\w\s()*/%+-]|[<>=!]=|[<>])*", re.A)


class Expander:
    def __init__(
        self, home: str, disk: Disk, budget: Budget, doubts: list[str], run: Callable[[Node, World], Value]
    ) -> None:
        self.home = home
        self.disk = disk
        self.budget = budget
        self.doubts = doubts
        self.run = run

    def arguments(self, words: list[Word], world: World) -> list[Value]:
        arguments: list[Value] = []
        for word in words:
            self.budget.spend(0, len(word.source))
            first = word.parts[0]
            if (
                len(word.parts) == 1
                and type(first) is Text
                and (first.quoted or not _ACTIVE.search(first.text))
            ):
                arguments.append(Value(first.text))
            elif (alternatives := expand_braces(word)) is None:
                arguments.append(self.text(word, world).anything())
            else:
                for parts in alternatives:
                    arguments += self._fields(word.source, parts, world)
        return arguments

    def text(self, word: Word, world: World) -> Value:
        """Expand without splitting or globs, as in an assignment."""
        if ":~" in word.source and any(
            type(p) is Text and not p.quoted and ":~" in p.text for p in word.parts
        ):
            self.doubts.append("a tilde after a colon")
        return _join(word.source, [self._value(part, world) for part in self._tilde(word.parts)])

    def _fields(self, source: str, parts: tuple[Part, ...], world: World) -> list[Value]:
        parts = self._tilde(parts)
        values = [self._value(part, world) for part in parts]
        whole = _join(source, values)
        if parts and type(parts[0]) is Text and not parts[0].quoted and _TILDE_IN_ASSIGNMENT.match(source):
            return [whole.anything()]  # bash expands this tilde, other shells do not
        pieces = list(zip(parts, values, strict=True))
        if whole.known:
            return [value for field in _split(pieces) for value in self._glob(field, world)]
        if whole.candidates is not None:
            return [whole._replace(single=values[0].single and parts[0].quoted)]
        for part, value in pieces:
            splits = not value.tame or (value.known and re.search(r"[\s*?\[]", value.text))
            if not value.single or (splits and not part.quoted):
                return [whole.anything()]
        return [whole._replace(single=all(part.quoted or value.known for part, value in pieces))]

    def _glob(self, field: list[Text], world: World) -> list[Value]:
        self.budget.spend(1)
        text = "".join(piece.text for piece in field)
        if not WILDCARD.search("".join(piece.text for piece in field if not piece.quoted)):
            return [Value(text)]
        escapes = any(re.search(r"[*?\[\]]" if piece.quoted else r"\\", piece.text) for piece in field)
        quoted_in_brackets = "[" in text and any(piece.quoted for piece in field[1:])
        matches = None if escapes or quoted_in_brackets else self.disk.glob(text, world)
        if matches is None:
            return [Value(text).anything()]
        return [Value(match) for match in matches or [text]]

    def _tilde(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        if not parts or type(first := parts[0]) is not Text or first.quoted or first.text[:1] != "~":
            return parts
        if first.text.startswith("~/") or parts == (Text("~", False),):
            return (Variable("HOME", True), Text(first.text[1:], False), *parts[1:])
        return (Variable("OLDPWD", True), *parts)  # `~user`, `~-`: some folder that is not known

    def _value(self, part: Part, world: World) -> Value:
        value = self._evaluate(part, world)
        self.budget.spend(1, len(value.text))
        return value

    def _evaluate(self, part: Part, world: World) -> Value:
        match part:
            case Text():
                return Value(part.text)
            case Variable():
                return self._variable(part, world)
            case Substitution():
                output = self.run(part.script, world)
                return Value(PIPE) if part.as_file else output
            case Arithmetic():
                self._check_arithmetic(part, world)
                return Value("", known=False, dashed=True)

    def _variable(self, variable: Variable, world: World) -> Value:
        name, operator = variable.name, variable.operator
        value = self._look_up(name, world)
        if not operator:
            return value._replace(single=False) if name == "@" else value
        operand = _join("", [self._value(part, world) for part in variable.operand])
        if not _HARMLESS_OPERATOR.fullmatch(operator):
            self.doubts.append(f"an expansion of {name} that may assign or run something")
        if operator in ("-", ":-", "?", ":?") and value.known and value.text:
            return value
        shown = value.private and not operator.endswith("+")
        return unknown(private=shown or operand.private)._replace(single="[]" not in operator and name != "@")

    def _look_up(self, name: str, world: World) -> Value:
        if assigned := dict(world.variables).get(name):
            return assigned
        if name == "HOME":
            return Value(self.home)
        if name == "PWD" and world.cwd:
            return Value(world.cwd)
        if name in ("?", "$", "#"):
            return Value("", known=False)
        return unknown(private=not fits("public-variable", name))

    def _check_arithmetic(self, arithmetic: Arithmetic, world: World) -> None:
        """Arithmetic evaluates what variables hold, and `a[$(command)]` in one of them runs."""
        expression = _join("", [self._value(part, world) for part in arithmetic.expression])
        operands = [self._look_up(name, world) for name in re.findall(r"[A-Za-z_]\w*", expression.text)]
        plain = expression.known and _ARITHMETIC.fullmatch(expression.text)
        assigns = re.search(r"\+\+|--|<<=|>>=", expression.text)
        if not plain or assigns or not all(value.known and value.text.isdecimal() for value in operands):
            self.doubts.append("arithmetic on more than plain numbers")


def _join(source: str, values: list[Value]) -> Value:
    if all(value.known for value in values):
        return Value("".join(value.text for value in values))
    dashed = False
    for value in values:  # an unknown value may be empty, which leaves the start to the next
        dashed |= value.dashed or (value.known and value.text.startswith("-"))
        if value.known and value.text:
            break
    return Value(
        source,
        known=False,
        dashed=dashed,
        tame=all(
            value.tame and not (value.known and re.search(r"[\s*?\[:]", value.text)) for value in values
        ),
        private=any(value.private for value in values),
        single=all(value.single for value in values),
        candidates=values[0].candidates if len(values) == 1 and not values[0].nul_separated else None,
    )


def _split(pieces: list[tuple[Part, Value]]) -> Iterator[list[Text]]:
    field: list[Text] = []
    for part, value in pieces:
        if part.quoted:
            field.append(Text(value.text, True))
            continue
        for index, chunk in enumerate(re.split(r"[ \t\n]+", value.text)):
            if index and field:
                yield field
                field = []
            if chunk:
                field.append(Text(chunk, False))
    if field:
        yield field
