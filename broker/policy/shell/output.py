"""What a read-only command prints, where that can be told: for `$(...)` and for the next stage of a pipe."""

import posixpath
import re

from broker.policy.shell.disk import Disk
from broker.policy.shell.find import read_search
from broker.policy.shell.options import Reading
from broker.policy.shell.programs import Call
from broker.policy.shell.values import Value, unknown

_PLAIN_REVISION = re.compile(r"[\w./@^~{}][\w./@^~{}-]*", re.A)
_SELECTS_LINES = re.compile(r"-[viwEF]+")
_OTHER_ACTIONS = {"-printf", "-ls", "-exec", "-execdir", "-ok", "-okdir"}


def output_of(call: Call, reading: Reading, disk: Disk) -> Value:
    arguments = call.words[1:]
    operands = [value for _, value in reading.values]
    cwd = call.world.cwd
    match reading.program.prints:
        case "arguments" if all(a.known and not re.search(r"^-|\\", a.text) for a in arguments):
            return Value(" ".join(argument.text for argument in arguments).rstrip("\n"))
        case "folder" if cwd:
            return Value(cwd)
        case "repository" if cwd and len(arguments) == 2 and (root := disk.repository(cwd)):
            return Value(root)
        case "parent" if len(arguments) == 1 and operands and operands[0].known:
            return Value(posixpath.dirname(operands[0].text.rstrip("/") or "/") or ".")
        case "input" if not arguments and call.stdin.known:
            return Value(call.stdin.text.rstrip("\n"))
        case "some-lines" if call.stdin.candidates is not None and all(
            r == "text" for r, _ in reading.values
        ):
            return call.stdin
        case "matching-lines" if call.stdin.candidates is not None and not call.stdin.nul_separated:
            if len(operands) == 1 and all(_SELECTS_LINES.fullmatch(word.text) for word in arguments[:-1]):
                return call.stdin
        case "paths":
            search = read_search(reading.program, arguments)
            if not _OTHER_ACTIONS & set(search.primaries) and not {"-print", "-print0"} <= set(
                search.primaries
            ):
                return search.found(call.world, disk)
        case "word" if _only_revisions(reading):
            return Value("", known=False)
        case "name" if _only_revisions(reading) and len(arguments) <= 3:
            return Value("", known=False, dashed=True)  # a branch's name, unlike a hash, may start with `-`
    return unknown()


def _only_revisions(reading: Reading) -> bool:
    """git echoes an argument that it cannot resolve."""
    plain = (value.known and _PLAIN_REVISION.fullmatch(value.text) for _, value in reading.values)
    return "--" not in reading.flags and all(plain)
