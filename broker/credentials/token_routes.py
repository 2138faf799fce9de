"""Requests with which a token would hand its holder another credential, one that fb does not guard."""

from collections.abc import Sequence

from broker.policy.actions import Action
from broker.policy.rules import Hit, RuleSet
from broker.policy.targets import apply_rules, plain_target, restrictions

_DEEPEST_ROUTE = 32  # in segments; it bounds the work on a long path


def guard(request: Action, routes: Sequence[RuleSet]) -> list[Action]:
    """What else has to be decided about this request."""
    target = plain_target(request)
    found = apply_rules(target, routes)
    if found is None:
        return []

    def routes_of(text: str) -> set[Hit]:
        return set(restrictions(request, [(text,)], routes))

    def depth_of(text: str) -> int:
        if not (on := routes_of(text)):
            return 0
        parent = text.split("/", _DEEPEST_ROUTE)[:-1]
        while parent[1:] and on <= routes_of("/".join(parent)):
            parent.pop()
        return len(parent)

    depths = tuple(depth_of(text) for (text,) in target.possible)
    return [request._replace(default=found.effect, route_depths=depths)]
