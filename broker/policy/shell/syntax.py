"""The syntax tree of shell text."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Unparsable(Exception):
    """The text is not valid, or uses syntax that is not understood."""


class TooComplex(Exception):
    """Following the text any further would take more work than one decision may."""


class Text(NamedTuple):
    text: str
    quoted: bool


class Variable(NamedTuple):
    name: str
    quoted: bool
    operator: str = ""  # the `:-` of `${name:-default}`
    operand: "tuple[Part, ...]" = ()


class Arithmetic(NamedTuple):
    expression: "tuple[Part, ...]"
    quoted: bool


class Substitution(NamedTuple):
    script: "Node"
    quoted: bool
    as_file: bool = False  # `<(...)` and `>(...)`


Part: TypeAlias = Text | Variable | Arithmetic | Substitution


class Word(NamedTuple):
    source: str
    parts: tuple[Part, ...]


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Word  # a heredoc's delimiter, until its body has been read


class Simple(NamedTuple):
    assignments: list[tuple[str, Word]]
    words: list[Word]
    redirects: list[Redirect]


class Series(NamedTuple):
    steps: "list[Node]"


class Chain(NamedTuple):
    first: "Node"
    rest: "list[tuple[str, Node]]"  # each with its `&&` or `||`


class Pipeline(NamedTuple):
    stages: "list[Node]"


class Negation(NamedTuple):
    body: "Node"


class Subshell(NamedTuple):
    body: "Node"


class Redirected(NamedTuple):
    body: "Node"
    redirects: list[Redirect]


class If(NamedTuple):
    condition: "Node"
    then: "Node"
    otherwise: "Node"


class While(NamedTuple):
    condition: "Node"
    body: "Node"


class For(NamedTuple):
    name: str
    words: list[Word]
    body: "Node"


class Case(NamedTuple):
    words: list[Word]  # the subject and every pattern
    branches: "list[Node]"


class Condition(NamedTuple):
    """`[[ ... ]]`, without its operators `&& || ( ) < >`."""

    words: list[Word]


Node: TypeAlias = (
    Simple
    | Series
    | Chain
    | Pipeline
    | Negation
    | Subshell
    | Redirected
    | If
    | While
    | For
    | Case
    | Condition
)
