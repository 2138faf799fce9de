"""Bounds the work of one analysis."""

from broker.policy.shell.syntax import TooComplex

MAX_WORK = 20_000  # a unit is about one node, word or argument
CHARACTERS_PER_UNIT = 16


class Budget:
    def __init__(self) -> None:
        self._spent = 0

    def spend(self, units: int, characters: int = 0) -> None:
        self._spent += units + characters // CHARACTERS_PER_UNIT
        if self._spent > MAX_WORK:
            raise TooComplex("too much to follow")
