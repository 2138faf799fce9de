"""`find`, whose arguments are an expression rather than options and operands."""

import posixpath
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from broker.policy.shell.disk import MAX_MATCHES, Disk
from broker.policy.shell.table import Program
from broker.policy.shell.values import Value, World, unknown

_MAX_DEPTH = 64
_RUNNERS = ("-exec", "-execdir", "-ok", "-okdir")
_NOT_A_CONJUNCTION = {"-o", "-or", ",", "("}
_PLAIN_PATH = re.compile(r"[\w./+@=,][\w./+@=,-]*")


@dataclass(slots=True)
class Search:
    roots: list[Value] = field(default_factory=list)
    understood: bool = True
    primaries: list[str] = field(default_factory=list)
    values: list[tuple[str, Value]] = field(default_factory=list)  # each with its role
    commands: list[tuple[str, list[Value]]] = field(default_factory=list)  # each with its primary
    names: list[str] = field(default_factory=list)  # patterns that hold before the first action
    depth: int = _MAX_DEPTH

    def found(self, world: World, disk: Disk) -> Value:
        """What `{}` or a line of output stands for: every path that could match, and perhaps more."""
        if not self.understood or {"-L", "-follow"} & set(self.primaries):
            return unknown("{}")
        names = [] if _NOT_A_CONJUNCTION & set(self.primaries) else self.names
        paths: list[str] = []
        for root in self.roots:
            if not root.known or (below := disk.walk(root.text, world, self.depth)) is None:
                return unknown("{}")
            paths += [
                path
                for path in below
                if path == root.text or all(fnmatchcase(posixpath.basename(path), name) for name in names)
            ]
        # xargs and the shell would split or expand any other name.
        if len(paths) > MAX_MATCHES or not all(map(_PLAIN_PATH.fullmatch, paths)):
            return unknown("{}")
        nul_separated = "-print0" in self.primaries
        return Value("{}", known=False, single=False, candidates=tuple(paths), nul_separated=nul_separated)


def read_search(program: Program, arguments: Sequence[Value]) -> Search:
    search = Search()
    pending = deque(arguments)
    while pending and pending[0] in (Value("-H"), Value("-L"), Value("-P")):
        search.primaries.append(pending.popleft().text)
    while pending and not pending[0].text.startswith(("-", "(", "!")):
        search.roots.append(pending.popleft())
    search.roots = search.roots or [Value(".")]
    while pending:
        search.understood &= pending[0].known
        primary = pending.popleft().text
        if primary in _RUNNERS:
            search.commands.append((primary, _command(pending, search)))
        elif primary in program.flags and len(pending) >= len(roles := program.flags[primary].roles):
            values = [pending.popleft() for _ in roles]
            search.values += zip(roles, values, strict=True)
            search.understood &= all(value.single for value in values)
            if values and values[0].known:
                _narrow(primary, values[0].text, search)
        else:
            search.understood = False
        search.primaries.append(primary)
    return search


def _narrow(primary: str, value: str, search: Search) -> None:
    negated = search.primaries[-1:] in (["!"], ["-not"])
    acted = search.commands or {"-print", "-print0", "-delete"} & set(search.primaries)
    if primary == "-name" and not negated and not acted and not re.search(r"[\[\\]", value):
        search.names.append(value)
    elif primary == "-maxdepth":
        search.depth = int(value) if re.fullmatch(r"[0-9]{1,2}", value) else _MAX_DEPTH


def _command(pending: deque[Value], search: Search) -> list[Value]:
    words: list[Value] = []
    while pending:
        word = pending.popleft()
        search.understood &= word.known  # it could be the `;` that ends the command
        if word.text == ";":
            break
        if word.text == "+" and words and words[-1].text == "{}":
            words[-1] = words[-1]._replace(single=False)
            break
        words.append(word)
    return words
