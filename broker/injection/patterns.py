"""The command patterns that a secret is pinned to. No I/O."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from broker.errors import BrokerError
from broker.policy.matcher import WORD_BREAK, BadPattern
from broker.policy.patterns import compile_pattern

# Given their arguments, each of these does whatever its caller likes.
_RUNS_ANYTHING = re.compile(
    r"(ba|da|z|k|c|tc|fi|a)?sh|busybox|pwsh|(python|pypy|ruby|perl|php|lua|tclsh)[\d.]*|node(js)?|deno|bun|java"
    r"|[gm]?awk|sed|env|printenv|xargs|find|sudo|nohup|timeout|nice|time|watch|make|npm|npx|pnpm|yarn|uvx?|pipx?"
    r"|poetry|cargo|go|git|docker|ssh|curl|cat|psql|mysql|sqlite3|vim?|emacs|gdb|terraform|tofu"
)


def program_of(pattern: str) -> str:
    try:
        compile_pattern("shell", pattern, False)
        program = shlex.split(pattern)[0]
    except (BadPattern, ValueError, IndexError) as error:
        raise BrokerError(f"{pattern!r} is not a command pattern ({error})") from None
    if "*" in program:
        raise BrokerError(f"{pattern!r} must start with one program's name, without a wildcard")
    return program


def hands_over_value(pattern: str, real_path: str) -> bool:
    """Whether an agent could choose arguments that make the program print or send the value."""
    names = map(posixpath.basename, (program_of(pattern), real_path))
    return "*" in pattern and any(map(_RUNS_ANYTHING.fullmatch, names))


def matches(pattern: str, pinned_path: str, command: Sequence[str]) -> bool:
    """A bare name means the pinned program, whatever the caller's PATH holds."""
    if command[0] not in (pinned_path, posixpath.basename(pinned_path)):
        return False
    return compile_pattern("shell", pattern, False).matches(
        WORD_BREAK.join([program_of(pattern), *command[1:]])
    )
