"""The answer to an action."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from broker.policy.actions import EFFECTS, Action, Effect
from broker.policy.rules import Hit
from broker.policy.text import printable


class Decision(NamedTuple):
    effect: Effect
    action: Action
    reason: str
    hits: tuple[Hit, ...] = ()  # the rules that decided; none when a default did
    parts: tuple["Decision", ...] = ()  # for shell text: each command, file access and doubt
    guards_credential: bool = False  # a question that trust-all leaves standing
    lasts: bool = False  # A yes to it is remembered.

    @property
    def rule(self) -> str:
        return printable(str(self.hits[0])) if self.hits else "default"

    @property
    def deciding_parts(self) -> list["Decision"]:
        return [part for part in self.parts or (self,) if part.effect == self.effect]

    def to_json(self) -> dict[str, Any]:
        return {
            "decision": self.effect,
            "action": self.action.describe(),
            "rule": self.rule,
            "reason": printable(self.reason),
            **({"lasts": True} if self.lasts else {}),
            "parts": [part.to_json() for part in self.parts],
        }


def by_rules(action: Action, hits: Sequence[Hit]) -> Decision:
    rule = hits[0].rule
    return Decision(rule.effect, action, rule.reason or f"it matches the rule `{hits[0]}`", tuple(hits))


def all_of(action: Action, parts: Sequence[Decision]) -> Decision:
    return strictest(parts)._replace(action=action, parts=tuple(parts))


def strictest(decisions: Sequence[Decision]) -> Decision:
    """Among equals, one that guards a credential, then one that names a rule, says the most."""
    return min(
        decisions, key=lambda one: (EFFECTS.index(one.effect), not one.guards_credential, not one.hits)
    )
