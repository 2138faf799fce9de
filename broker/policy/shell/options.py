"""Sorts a command's arguments into subcommand, flags and operands, as its entry in the table says."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from broker.policy.shell.table import Flag, Program, look_up, table
from broker.policy.shell.values import Value


@dataclass(slots=True)
class Reading:
    name: str  # with its subcommands: `git stash list`
    program: Program
    understood: bool = True
    flags: set[str] = field(default_factory=set)
    values: list[tuple[str, Value]] = field(default_factory=list)  # each with its role
    # The words without the options before a subcommand: `git push` for `git -C x push`.
    aliases: list[tuple[str, ...]] = field(default_factory=list)
    wrapped: list[Value] = field(default_factory=list)


def read_arguments(name: str, program: Program, arguments: Sequence[Value]) -> Reading:
    reading = Reading(name, program)
    pending = deque(arguments)
    if name == "tar" and pending and pending[0].known and re.fullmatch(r"[tvzjJ]+f", pending[0].text):
        pending[0] = Value(f"-{pending[0].text}")  # its old style: `tar tzf FILE`
    operands: list[Value] = []
    early_flags: set[str] = set()
    options_ended = False
    while pending:
        argument = pending.popleft()
        text = argument.text
        if not options_ended and argument.known and text.startswith("-") and text != "-":
            options_ended = text == "--"
            if options_ended:
                reading.flags.add(text)
            else:
                _read_option(text, pending, reading)
            continue
        if argument.dashed and not options_ended and not reading.program.any_flags:
            reading.understood = False
        if reading.name in table().parents and not operands:
            reading.aliases.append((*reading.name.split(), text, *(value.text for value in pending)))
            subcommand = f"{reading.name} {text}"
            if argument.known and " " not in text and (child := look_up(subcommand)):
                reading.name, reading.program = subcommand, child
                reading.understood &= not options_ended  # `git stash -- list` stashes a file
                continue
            reading.understood &= argument.known
        if not operands:
            early_flags = set(reading.flags)
        operands.append(argument)
        options_ended |= reading.program.flags_first or bool(reading.program.runs)
    entry = reading.program
    reading.program = entry.given(reading.flags)
    # BSD tools stop at the first operand, so in `sed 'w x' file -e p` the script is still `w x`.
    if operands and early_flags != reading.flags:
        reading.understood &= entry.given(early_flags).operands == reading.program.operands
    _assign_roles(operands, reading)
    return reading


def _read_option(text: str, pending: deque[Value], reading: Reading) -> None:
    flags = reading.program.flags
    name, equals, attached = text.partition("=")
    if name in flags and (len(name) > 2 or not equals):
        _read_values(name, flags[name], attached if equals else None, pending, reading)
    elif text.startswith("--"):
        reading.understood &= reading.program.any_flags
        # Many programs take any unique prefix. It is never safe here, but `rm --rec` is still recursive.
        if len(longer := [flag for flag in flags if flag.startswith(name)]) == 1:
            _read_values(longer[0], flags[longer[0]], attached if equals else None, pending, reading)
    elif not ("-NUMBER" in flags and text[1:].isdecimal()):
        for index in range(1, len(text)):
            name = f"-{text[index]}"
            if name not in flags:
                reading.understood &= reading.program.any_flags
            elif flags[name].roles:
                _read_values(name, flags[name], text[index + 1 :] or None, pending, reading)
                return
            else:
                reading.flags.add(name)


def _read_values(
    name: str, flag: Flag, attached: str | None, pending: deque[Value], reading: Reading
) -> None:
    reading.flags.add(name)
    values = [] if attached is None else [Value(attached)]
    while pending and not flag.optional and len(values) < len(flag.roles):
        values.append(value := pending.popleft())
        # If some version of the program takes no value here, this must not turn out to be an option.
        reading.understood &= not (value.dashed or (value.known and re.match(r"-\D", value.text)))
    if not (flag.optional and not values):
        reading.understood &= len(values) == len(flag.roles) and all(value.single for value in values)
    reading.values += zip(flag.roles, values, strict=False)


def _assign_roles(operands: list[Value], reading: Reading) -> None:
    """Roles are in order, and the one with a star takes what the others leave: `read* write`."""
    roles = reading.program.operands.split()
    if reading.program.runs:
        operands, reading.wrapped = operands[: len(roles)], operands[len(roles) :]
    if reading.program.default and len(operands) == len(roles) - 1:
        operands.append(Value(reading.program.default))
    spare = max(0, len(operands) - len(roles) + 1)
    places = [place for role in roles for place in [role] * (spare if role.endswith("*") else 1)]
    places += ["unknown"] * (len(operands) - len(places))
    for role, operand in zip(places, operands, strict=False):
        reading.understood &= operand.single or role.endswith("*")
        reading.values.append((role.rstrip("*"), operand))
