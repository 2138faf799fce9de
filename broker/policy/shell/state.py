"""How assignments and builtins change the shell's state."""

import posixpath

from broker.policy.shell.disk import Disk
from broker.policy.shell.options import Reading
from broker.policy.shell.programs import Call, is_harmless_setting
from broker.policy.shell.table import fits
from broker.policy.shell.values import Value, World, unknown


def assign(world: World, name: str, value: Value, doubts: list[str], exported: bool = False) -> World:
    """A variable that is already exported, or that the shell itself reads, changes later commands."""
    if not is_harmless_setting(name, value) and (exported or not fits("scratch-variable", name)):
        doubts.append(f"setting {name} may change what later commands do")
    return world.assign(name, value)


def after_builtin(call: Call, reading: Reading, doubts: list[str]) -> World:
    world = call.world
    operands = [value for role, value in reading.values if role == "variable"]
    if reading.name == "read":
        # With more names, or options that cut it short, a variable holds only part of a line.
        whole_line = len(operands) == 1 and reading.flags <= {"-r"} and call.stdin.candidates is not None
        whole_line &= all(value == Value("") for _, value in call.environment)
        line = call.stdin._replace(single=True) if whole_line and not call.stdin.nul_separated else unknown()
        for operand in operands or [Value("REPLY")]:
            world = assign(world, operand.text, line, doubts)
    elif reading.name in ("export", "declare", "typeset", "local", "readonly", "unset"):
        for operand in operands:
            name, equals, text = operand.text.partition("=")
            value = operand._replace(text=text) if equals else unknown(private=True)
            world = assign(world, name, value, doubts, exported=True)
    return world


def destinations(call: Call, reading: Reading, home: str, disk: Disk) -> list[str | None]:
    """Each folder that a successful `cd` may lead to."""
    operands = [value for _, value in reading.values] or [dict(call.world.variables).get("HOME", Value(home))]
    target = operands[0]
    path = call.world.locate(target.text)
    if path is None or not target.known or target.text[:1] in ("-", "+") or reading.name == "popd":
        return [None]
    if "-P" in reading.flags:
        return [disk.files.resolve(path)]
    if "/.." not in path:
        return [path]
    # bash drops `link/..` as text, and falls back on the kernel's reading if that folder is missing.
    logical, physical = posixpath.normpath(path), disk.files.resolve(path)
    return [logical] if disk.files.resolve(logical) == physical else [logical, physical]
