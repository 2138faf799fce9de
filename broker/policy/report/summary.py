"""The report, as the JSON that the command line and the console both show."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any

from broker.policy.context import Policy
from broker.policy.editing import add_rules
from broker.policy.report.families import Family, group
from broker.policy.report.history import History, outcomes
from broker.policy.report.proposals import HeldBack, Proposal, propose
from broker.policy.report.replay import Effects, Machine, Replay, let_through
from broker.policy.settings import Settings, rule_fields
from broker.policy.text import printable

Json = dict[str, Any]


class Report:
    def __init__(self, records: Iterable[Mapping[str, Any]], settings: Settings, machine: Machine) -> None:
        self._history = History(records)
        cases = self._history.cases
        bare, today = Replay.without_allows(settings, machine), Replay(Policy.of(settings), machine)
        self._families = {family.name: family for family in group((c for c in cases if c.prompts), bare)}
        self._verdicts = {name: propose(family, bare) for name, family in self._families.items()}
        self._covered = {case for case in cases if today.allows(case)}
        proposed = {name: one.rules for name, one in self._verdicts.items() if isinstance(one, Proposal)}
        still_open = (case for case in cases if case not in self._covered)
        self._saved_by, self._saved_by_all = let_through(today, still_open, proposed)
        self._todays_rules = set(settings.rules.rules)

    def to_json(self) -> Json:
        cases = self._history.cases
        counts = outcomes(cases)
        families = [self._family_json(family) for family in self._families.values()]
        candidates = [family for family in families if family["candidate"]]
        candidates.sort(key=lambda one: (one["covered"], -one["proposal"]["replay"]["prompts_saved"]))
        return {
            "totals": {
                **_tally(counts.total(), counts["approved"]),
                "refusals": sum(case.refusals for case in cases),
                "covered_today": outcomes(self._covered).total(),
                "unreadable": self._history.unreadable,
            },
            "days": self._days(),
            "families": families,
            "candidates": [family["name"] for family in candidates],
            "replay": Effects.of(self._saved_by_all)._asdict(),
        }

    def family_json(self, name: str, limit: int) -> Json | None:
        """One family, with its latest prompts, oldest first."""
        family = self._families.get(name)
        if family is None:
            return None
        everything = ((prompt, member.case) for member in family.members for prompt in member.case.prompts)
        prompts = [
            {**prompt._asdict(), "action": case.action.describe(), "cwd": case.place.cwd}
            for prompt, case in reversed(heapq.nlargest(limit, everything, key=lambda pair: pair[0].seq))
        ]
        return {**self._family_json(family), "prompts": prompts}

    def _days(self) -> list[Json]:
        prompts = [prompt for case in self._history.cases for prompt in case.prompts]
        asked = Counter(prompt.day for prompt in prompts)
        approved = Counter(prompt.day for prompt in prompts if prompt.outcome == "approved")
        return [
            {"day": str(date(1970, 1, 1) + timedelta(day)), **_tally(asked[day], approved[day])}
            for day in sorted(asked)
        ]

    def _family_json(self, family: Family) -> Json:
        verdict = self._verdicts[family.name]
        covered = outcomes(member.case for member in family.members if member.case in self._covered).total()
        is_adopted = isinstance(verdict, Proposal) and self._todays_rules.issuperset(verdict.rules)
        return {
            "name": family.name,
            "capability": family.capability,
            **_tally(family.count, family.approved),
            "risk": family.risk.label,
            "covered_today": covered,
            "covered": is_adopted or covered == family.count,
            "candidate": isinstance(verdict, Proposal),
            "held_back": verdict._asdict() if isinstance(verdict, HeldBack) else None,
            "proposal": self._proposal_json(family, verdict) if isinstance(verdict, Proposal) else None,
        }

    def _proposal_json(self, family: Family, proposal: Proposal) -> Json:
        effects = Effects.of(self._saved_by[family.name])
        warnings = []
        if not_run := family.count - family.approved:
            warnings.append(f"{not_run:,} of its {family.count:,} prompts did not run, or were denied.")
        return {
            "rules": [rule_fields(rule) for rule in proposal.rules],
            "text": add_rules("", proposal.rules),
            "caution": printable(proposal.caution),
            "warnings": warnings,
            "notes": proposal.notes,
            "replay": effects._asdict(),
        }


def _tally(count: int, approved: int) -> Json:
    rate = approved / count if count else 0
    return {"count": count, "approved": approved, "not_run": count - approved, "rate": rate}
