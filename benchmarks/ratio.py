"""One line of results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    what: str
    unit: str
    ours: float
    peer: str
    theirs: float
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def value(self):
        return self.ours / self.theirs

    @property
    def is_met(self):
        return (self.at_least or 0) <= self.value <= (self.at_most or float("inf"))

    def __str__(self):
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        verdict = "met" if self.is_met else "MISSED"
        remarks = [f"target {words} {bound:g}x: {verdict}" for words, bound in bounds if bound]
        return (
            f"{self.what:<16}{self.value:6.2f}x {self.peer:<16}"
            f"{self.ours:9,.1f} against {self.theirs:9,.1f} {self.unit:<6}"
            f"{'; '.join(filter(None, [*remarks, self.note]))}"
        ).rstrip()
