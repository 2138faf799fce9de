"""Finds every command that shell text may run, and every file that it may touch."""

import posixpath
from collections.abc import Callable, Sequence

from broker.policy.files import FileView
from broker.policy.shell.disk import Disk
from broker.policy.shell.model import Access, Analysis
from broker.policy.shell.programs import Call
from broker.policy.shell.syntax import TooComplex
from broker.policy.shell.values import Value, World
from broker.policy.shell.walker import Walker


def analyse(text: str, cwd: str, home: str, files: FileView) -> Analysis:
    """Analyse text as bash would read it."""
    return _analyse(lambda walker: walker.script(text, World(cwd)), home, files)


def analyse_argv(argv: Sequence[str], cwd: str, home: str, files: FileView) -> Analysis:
    """Analyse a command that no shell expands."""
    return _analyse(lambda walker: argv and walker.call(Call([*map(Value, argv)], World(cwd))), home, files)


def _analyse(walk: Callable[[Walker], object], home: str, files: FileView) -> Analysis:
    disk = Disk(files)
    walker = Walker(home, disk)
    try:
        walk(walker)
    except TooComplex as problem:
        walker.doubts.append(str(problem))
    commands, redirects = tuple(dict.fromkeys(walker.commands)), tuple(dict.fromkeys(walker.redirects))
    if _changes_what_it_uses([redirects, *(command.accesses for command in commands)], disk):
        walker.doubts.append("it uses files that it also puts in place")
    return Analysis(commands, redirects, tuple(dict.fromkeys(walker.doubts)))


def _changes_what_it_uses(groups: list[tuple[Access, ...]], disk: Disk) -> bool:
    """Paths are judged as the disk is now. A copied tree may bring symlinks; a glob may see new names."""
    for group in groups:
        writes = [access for access in group if access.capability == "write"]
        if any(disk.would_match(w.path) or disk.would_redirect_git(w.path, w.recursive) for w in writes):
            return True
        trees = tuple(posixpath.normpath(write.path) + "/" for write in writes if write.recursive)
        others = [access for other in groups if other is not group for access in other] if trees else []
        if any(
            disk.patterns or (posixpath.normpath(access.path) + "/").startswith(trees) for access in others
        ):
            return True
    return False
