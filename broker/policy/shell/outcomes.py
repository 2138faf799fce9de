"""The states that a shell may be in after a command."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from broker.policy.shell.syntax import TooComplex
from broker.policy.shell.values import World

MAX_WORLDS = 32

Worlds: TypeAlias = list[World]


class Outcome(NamedTuple):
    passed: Worlds
    failed: Worlds

    @property
    def either(self) -> Worlds:
        return merge(self.passed, self.failed)


def merge(*groups: Iterable[World]) -> Worlds:
    worlds = list(dict.fromkeys(world for group in groups for world in group))
    if len(worlds) > MAX_WORLDS:
        raise TooComplex("too many ways to run")
    return worlds
