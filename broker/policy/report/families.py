"""Prompts, grouped by intent. A compound command counts in the family of each part that asked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from broker.policy.actions import FILE_TOOLS, Capability
from broker.policy.context import Context
from broker.policy.decision import Decision
from broker.policy.redaction import REDACTED
from broker.policy.report.commands import command_intent
from broker.policy.report.history import Case, outcomes
from broker.policy.report.intent import Intent, Risk
from broker.policy.report.paths import file_intent
from broker.policy.report.remote import remote_intent
from broker.policy.report.replay import Replay
from broker.policy.text import printable

_MAX_NAME = 200
_NOT_UNDERSTOOD = Intent("(not understood)", Risk.OPEN_ENDED)


class Member(NamedTuple):
    case: Case
    parts: list[Decision]  # those that belong to this family
    others: list[str]  # the families of the other parts


@dataclass(eq=False)
class Family:
    name: str
    capability: Capability
    scope: str
    risk: Risk  # the gravest among its members
    members: list[Member] = field(default_factory=list)

    @cached_property
    def count(self) -> int:
        return sum(len(member.case.prompts) for member in self.members)

    @cached_property
    def approved(self) -> int:
        return outcomes(member.case for member in self.members)["approved"]


def group(cases: Iterable[Case], bare: Replay) -> list[Family]:
    """The most frequent first. `bare` has no allow rules."""
    families: dict[str, Family] = {}
    for case in cases:
        parts = bare.parts(case.action, case.place)
        context = bare.setting(case.place)[1]
        by_name: dict[str, list[Decision]] = {}
        # If nothing asks any more, the rule or the file that caused the prompt is gone.
        for part in [part for part in parts if part.effect != "allow"] or parts[:1]:
            intent = _intent(part, context)
            name = printable(intent.name)[:_MAX_NAME]
            family = families.setdefault(
                name, Family(name, part.action.capability, intent.scope, intent.risk)
            )
            if intent.risk is not family.risk:
                family.risk = min(family.risk, intent.risk, key=lambda risk: risk.rank)
            by_name.setdefault(name, []).append(part)
        for name, own in by_name.items():
            families[name].members.append(Member(case, own, [other for other in by_name if other != name]))
    return sorted(families.values(), key=lambda family: (-family.count, family.name))


def _intent(part: Decision, context: Context) -> Intent:
    action = part.action
    try:
        if action.capability == "shell":
            intent = command_intent(action.words) if action.words else _NOT_UNDERSTOOD
        elif action.capability in FILE_TOOLS:
            intent = file_intent(action, context)
        else:
            intent = remote_intent(action)
    except ValueError:
        return _NOT_UNDERSTOOD
    if part.guards_credential or REDACTED in action.subject + action.path:
        # Apart from the rest, so that one such prompt does not hold back an ordinary family.
        is_apart = intent.risk not in (Risk.CREDENTIAL, Risk.UNKNOWN) or action.capability in FILE_TOOLS
        return Intent(intent.name + " (credential)" * is_apart, Risk.CREDENTIAL)
    # Remote calls are mostly asked about because of a wide rule, and a narrow exception suits that.
    is_local = action.capability in ("shell", *FILE_TOOLS)
    if (part.effect == "deny" or (part.hits and is_local)) and intent.risk.rank > Risk.ASK_RULE.rank:
        return intent._replace(risk=Risk.ASK_RULE)
    return intent
