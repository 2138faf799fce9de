"""Deciding past cases again: under today's rules, or with more."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from broker.policy.actions import Action
from broker.policy.context import Context, Policy
from broker.policy.decision import Decision
from broker.policy.engine import decide
from broker.policy.files import FileView
from broker.policy.report.history import Case, Place, outcomes
from broker.policy.rules import Rule, RuleSet
from broker.policy.settings import Settings, Switches


class Machine(NamedTuple):
    """What a decision needs that no record holds."""

    home: str
    files: FileView
    protected: tuple[str, ...]
    project_rules: Callable[[tuple[str, ...]], Sequence[RuleSet]]  # of a workspace


class Replay:
    def __init__(self, policy: Policy, machine: Machine) -> None:
        self._policy = policy
        self._machine = machine
        self.setting = cache(self._setting)
        self._tree = cache(lambda action, place: decide(action, *self.setting(place)))

    @staticmethod
    def without_allows(settings: Settings, machine: Machine) -> "Replay":
        """Shows what a prompt was about, even once a rule or a switch has made it go away."""
        switches = Switches(safe_commands=settings.switches.safe_commands, browser=False, mcp=False)
        restricting = RuleSet(rule for rule in settings.rules.rules if rule.restricts)
        return Replay(Policy(switches, (restricting,)), machine)

    def adding(self, rules: Iterable[Rule]) -> "Replay":
        return Replay(self._policy.adding(RuleSet(rules)), self._machine)

    def parts(self, action: Action, place: Place) -> list[Decision]:
        # Searching a tree is the costly step, and many commands search the same one. So the command is
        # decided without the search, and each tree that it reads is decided once, with it.
        whole = decide(action, *self.setting(place, searches=False))
        return [
            self._tree(part.action, place)
            if part.action.recursive and part.action.capability == "read"
            else part
            for part in whole.parts or (whole,)
        ]

    def allows(self, case: Case) -> bool:
        return all_allowed(self.parts(case.action, case.place))

    def _setting(self, place: Place, searches: bool = True) -> tuple[Policy, Context]:
        home, files, protected, project_rules = self._machine
        layers = (*self._policy.layers, *project_rules(place.workspace))
        context = Context(
            place.cwd,
            place.workspace,
            home,
            files,
            protected,
            place.in_thread,
            place.lent,
            place.trust_all,
            place.trusted_tools,
            denied_files_hidden=not searches,
        )
        return replace(self._policy, layers=layers), context


def all_allowed(parts: Iterable[Decision]) -> bool:
    return all(part.effect == "allow" for part in parts)


class Effects(NamedTuple):
    """What some rules would have changed."""

    prompts_saved: int
    not_run_let_through: int  # among the prompts saved
    refusals_let_through: int  # by a person, or by a rule that is gone since

    @staticmethod
    def of(let_through: Sequence[Case]) -> "Effects":
        counts = outcomes(let_through)
        refused = counts["denied"] + sum(case.refusals for case in let_through)
        return Effects(counts.total(), counts.total() - counts["approved"], refused)


def let_through(
    today: Replay, cases: Iterable[Case], proposals: dict[str, tuple[Rule, ...]]
) -> tuple[dict[str, list[Case]], list[Case]]:
    """Which of these cases each proposal would allow by itself, and which all of them would together.

    One pass with every proposal names the few that bear on a case, so more proposals add little work.
    """
    owners: dict[Rule, list[str]] = {}
    for name, rules in proposals.items():
        for rule in rules:
            owners.setdefault(rule, []).append(name)
    pooled = today.adding(owners)
    alone = {name: today.adding(rules) for name, rules in proposals.items()}
    by_each: dict[str, list[Case]] = {name: [] for name in proposals}
    by_all = []
    for case in cases if proposals else ():
        parts = pooled.parts(case.action, case.place)
        if not all_allowed(parts):
            continue
        by_all.append(case)
        for name in {name for part in parts for hit in part.hits for name in owners.get(hit.rule, ())}:
            if alone[name].allows(case):
                by_each[name].append(case)
    return by_each, by_all
