"""Audit records, gathered by what was asked and where, so that each question is decided again only once."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from broker.policy.actions import CAPABILITIES, Action, Capability

EVENTS = ("prompt", "refusal")
_DAY_MS = 86_400_000
_LAST_MS = 253_402_300_800_000  # the end of the year 9999, and of dates

Outcome = Literal["approved", "denied", "not run"]


class Place(NamedTuple):
    cwd: str
    workspace: tuple[str, ...]
    in_thread: bool
    lent: frozenset[str] = frozenset()
    trust_all: bool = False
    trusted_tools: frozenset[Capability] = frozenset()


class Prompt(NamedTuple):
    seq: int
    at: int  # milliseconds since 1970
    program: str
    outcome: Outcome

    @property
    def day(self) -> int:
        return self.at // _DAY_MS


@dataclass(eq=False, slots=True)
class Case:
    """One action in one place, with every time that it was asked about or refused."""

    action: Action
    place: Place
    prompts: list[Prompt] = field(default_factory=list)
    refusals: int = 0


class History:
    def __init__(self, records: Iterable[Mapping[str, Any]]) -> None:
        self._cases: dict[tuple[Action, Place], Case] = {}
        self.unreadable = 0
        for record in records:
            try:
                self._add(record)
            except (KeyError, TypeError, ValueError):
                self.unreadable += 1
        self.cases = list(self._cases.values())

    def _add(self, record: Mapping[str, Any]) -> None:
        action = Action.from_json(record["request"])
        place = Place(
            record["cwd"],
            tuple(record["workspace"]),
            bool(record.get("thread")),
            frozenset(record.get("lent", ())),
            bool(record.get("trust_all")),
            frozenset(record.get("trusted_tools", ())),
        )
        texts = (action.subject, action.path, *action.words, place.cwd, *place.workspace)
        well_formed = all(isinstance(text, str) for text in texts) and 0 <= record["at"] < _LAST_MS
        if not well_formed or action.capability not in CAPABILITIES:
            raise ValueError("not a record of the gate's")
        case = self._cases.get((action, place)) or self._cases.setdefault(
            (action, place), Case(action, place)
        )
        if record["event"] == "refusal":
            case.refusals += 1
        else:
            program = str(record.get("program", ""))
            case.prompts.append(Prompt(record["seq"], record["at"], program, _outcome(record)))


def _outcome(record: Mapping[str, Any]) -> Outcome:
    """An agent's own prompt reports no answer, so only having run counts as approval."""
    if record.get("ran"):
        return "approved"
    return "denied" if str(record.get("answer")).startswith("deny") else "not run"


def outcomes(cases: Iterable[Case]) -> Counter[Outcome]:
    return Counter(prompt.outcome for case in cases for prompt in case.prompts)
