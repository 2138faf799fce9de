"""Judges one command by the table, and says what else it runs."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from broker.policy.shell.conditions import asks_only_if_set, is_harmless_test
from broker.policy.shell.disk import Disk
from broker.policy.shell.find import read_search
from broker.policy.shell.model import Access, Command, Safety
from broker.policy.shell.options import Reading, read_arguments
from broker.policy.shell.roles import Footprint
from broker.policy.shell.searches import extensions_searched, searches_its_input
from broker.policy.shell.table import Program, fits, look_up
from broker.policy.shell.values import UNKNOWN, Value, World, unknown

_UNLISTED = Program({}, Safety.UNKNOWN, operands="unknown*", any_flags=True)
_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"}
_PLAIN_NAMES = re.compile(r"(?>(?:[ \n]|[\w./][\w./-]*+)*)")
_ASSIGNMENT = re.compile(r"([^=]+)=(.*)", re.S)


class Call(NamedTuple):
    words: Sequence[Value]
    world: World
    environment: tuple[tuple[str, Value], ...] = ()  # assignments made for this command alone
    stdin: Value = UNKNOWN


@dataclass(slots=True)
class Judgement:
    command: Command
    reading: Reading
    calls: list[Call] = field(default_factory=list)
    script: Value | None = None  # shell text that it runs


def judge(call: Call, disk: Disk) -> Judgement:
    folder, name = posixpath.split(call.words[0].text)
    # Some file systems ignore case, so `RM` runs rm.
    program = (look_up(name.lower()) if " " not in name else None) or _UNLISTED
    footprint = Footprint(call.world, disk)
    if name.lower() == "find":
        reading, calls = _find(program, call, footprint)
    else:
        reading = read_arguments(name.lower(), program, call.words[1:])
        if call.stdin.piped and searches_its_input(reading):
            reading = read_arguments(name.lower(), replace(program, default=""), call.words[1:])
        footprint.extensions = extensions_searched(reading)
        # A change of folder applies to every path, and a destination depends on the sources.
        for role, value in sorted(
            reading.values, key=lambda item: (item[0] != "cd", item[0] == "destination")
        ):
            reading.understood &= footprint.add(role, value, reading.program.recursive)
        calls = _wrapped(reading, call._replace(world=footprint.world))
    if name in ("test", "["):
        reading.understood &= is_harmless_test(call.words[1:])
    if name == "git":
        reading.understood &= _is_ordinary_git(reading, footprint)
    if not reading.understood or reading.program.safety is Safety.UNKNOWN:
        # A wrapped command answers for its own arguments, and a plain `text` operand names no file.
        plain = [] if not reading.understood else [value for role, value in reading.values if role == "text"]
        for value in call.words[1 : len(call.words) - len(reading.wrapped)]:
            if value not in plain and name.lower() != "find":
                footprint.guess(value)
    genuine = call.words[0].known and name == name.lower() and (not folder or folder in _SYSTEM_FOLDERS)
    command = _command(call, reading, genuine, footprint.accesses)
    return Judgement(command, reading, calls, _script(reading, call))


def _is_ordinary_git(reading: Reading, footprint: Footprint) -> bool:
    cwd = footprint.world.cwd
    if cwd is None or footprint.disk.may_be_bare_repository(cwd):
        return False
    # Outside a repository, `git diff a b` shows all that two folders hold.
    return reading.name != "git diff" or "--no-index" in reading.flags or bool(footprint.disk.repository(cwd))


def is_harmless_setting(name: str, value: Value) -> bool:
    """Whether any program may have this in its environment."""
    return value.known and fits("harmless-setting", f"{name}={value.text}")


def _command(call: Call, reading: Reading, genuine: bool, accesses: list[Access]) -> Command:
    safety, doubt = reading.program.safety, None
    if not (reading.understood and genuine) and safety is not Safety.PRINTS_CREDENTIAL:
        safety = Safety.UNKNOWN
    if _shows_environment(call, reading):
        safety = Safety.PRINTS_CREDENTIAL
    if safety is not Safety.READ_ONLY and (open_word := next((w for w in call.words if not w.known), None)):
        doubt = f"{open_word.text} is known only at run time"
    if call.world.cwd is None and safety is not Safety.READ_ONLY:
        doubt = "its folder is known only at run time"
    for variable, value in call.environment:
        if not is_harmless_setting(variable, value) and (variable, reading.name) != ("IFS", "read"):
            doubt = f"{variable} may change what it does"
    if doubt and safety is not Safety.PRINTS_CREDENTIAL:
        safety = Safety.UNKNOWN
    words = tuple(word.text for word in call.words)
    return Command(words, _aliases(words, reading), safety, tuple(dict.fromkeys(accesses)), doubt)


def _aliases(words: tuple[str, ...], reading: Reading) -> tuple[tuple[str, ...], ...]:
    spellings = [(reading.name.partition(" ")[0], *words[1:]), *reading.aliases]
    if reading.program.runs == "stdin" and reading.wrapped:  # `bash ./deploy.sh` is `./deploy.sh`
        spellings.append(tuple(word.text for word in reading.wrapped))
    return tuple(spelling for spelling in dict.fromkeys(spellings) if spelling != words)


def _shows_environment(call: Call, reading: Reading) -> bool:
    if reading.name == "env":
        return not reading.wrapped
    if reading.name == "printenv":
        return not reading.understood
    if reading.name in ("test", "[") and asks_only_if_set(call.words[1:]):
        return False
    # Even a program that does not print its arguments may quote one in an error.
    return reading.program.safety is Safety.READ_ONLY and any(word.private for word in call.words)


def _wrapped(reading: Reading, call: Call) -> list[Call]:
    words, environment = reading.wrapped, call.environment
    match reading.program.runs:
        case "environment":
            while words and (words[0].text == "-" or _ASSIGNMENT.fullmatch(words[0].text)):
                name, _, text = words[0].text.partition("=")
                environment += ((name, words[0]._replace(text=text)),)
                words = words[1:]
            reading.wrapped = words
        case "input":
            words = _with_input(reading, call.stdin)
        case "command" | "builtin":
            pass
        case _:
            return []
    stdin = unknown() if reading.program.runs == "input" else call.stdin
    return [Call(words, call.world, environment, stdin)] if words else []


def _with_input(reading: Reading, stdin: Value) -> list[Value]:
    """The command that xargs builds."""
    words = reading.wrapped or [Value("echo")]
    items, nul_separated = unknown("{}"), bool(reading.flags & {"-0", "--null"})
    if not reading.flags & {"-a", "--arg-file", "-d", "--delimiter"} and nul_separated == stdin.nul_separated:
        spaced_lines = "-I" in reading.flags and " " in stdin.text  # -I does not split them
        if stdin.candidates is not None:
            items = stdin
        elif stdin.known and _PLAIN_NAMES.fullmatch(stdin.text) and not spaced_lines:
            items = Value("{}", known=False, candidates=tuple(stdin.text.split()))
    marks = [value for role, value in reading.values if role == "placeholder"]
    if not marks:
        return [*words, items._replace(text="{}", single=False)]
    return _substitute(words, marks[-1].text, items)


def _substitute(words: list[Value], mark: str, item: Value) -> list[Value]:
    return [
        item._replace(text=mark, single=word.single)
        if word.known and word.text == mark
        else unknown(word.text, word.private)._replace(single=word.single)
        if mark in word.text or not word.known
        else word
        for word in words
    ]


def _script(reading: Reading, call: Call) -> Value | None:
    if given := [value for role, value in reading.values if role == "script"]:
        return given[-1]
    words = reading.wrapped
    match reading.program.runs:
        case "command" if words[1:] and words[0].text in ("-c", "--command"):  # `flock FILE -c TEXT`
            return words[1]
        case "script":
            return words[0] if words else None
        case "stdin":
            return None if words else call.stdin
        case "words" | "builtin-words":
            return Value(" ".join(word.text for word in words), known=all(word.known for word in words))
    return None


def _find(program: Program, call: Call, footprint: Footprint) -> tuple[Reading, list[Call]]:
    search = read_search(program, call.words[1:])
    reading = Reading("find", program.given(set(search.primaries)), search.understood)
    for role, value in [*((reading.program.operands, root) for root in search.roots), *search.values]:
        reading.understood &= footprint.add(role, value, reading.program.recursive)
    found = search.found(call.world, footprint.disk) if search.commands else unknown()
    calls = []
    for primary, words in search.commands:
        world, item = (World(None), unknown()) if primary.endswith("dir") else (call.world, found)
        if words:
            calls.append(Call(_substitute(words, "{}", item), world, call.environment))
    return reading, calls
