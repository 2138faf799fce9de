"""Requests with which a token would hand its holder another credential, one that fb does not guard."""

from collections.abc import Sequence

from broker.policy.actions import Action, Effect
from broker.policy.rules import RuleSet
from broker.policy.targets import apply_rules, plain_target

_DEEPEST_ROUTE = 32  # in segments; it bounds the work on a long path


def guard(request: Action, routes: Sequence[RuleSet]) -> list[Action]:
    """What else has to be decided about this request."""
    target = plain_target(request)
    found = apply_rules(target, routes)
    if found is None:
        return []

    def effect_of(segments: list[str]) -> Effect | None:
        decision = apply_rules(target._replace(possible=[("/".join(segments),)], required=()), routes)
        return decision.effect if decision else None

    def depth_of(text: str) -> int:
        if (effect := effect_of([text])) is None:
            return 0
        parent = text.split("/", _DEEPEST_ROUTE)[:-1]
        while parent[1:] and effect_of(parent) == effect:
            parent.pop()
        return len(parent)

    depths = tuple(depth_of(text) for (text,) in target.possible)
    return [request._replace(default=found.effect, route_depths=depths)]
