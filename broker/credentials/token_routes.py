"""Requests with which a token would hand its holder another credential, one that fb does not guard."""

import shlex
from collections.abc import Callable, Sequence

from broker.errors import Refusal
from broker.policy.actions import Action
from broker.policy.decision import Decision
from broker.policy.globs import escape_text
from broker.policy.rules import RuleSet
from broker.policy.targets import apply_rules, plain_target


def guard(request: Action, routes: Sequence[RuleSet], decide: Callable[[Action], Decision]) -> list[Action]:
    """What else has to be decided about this request. Raises Refusal if it mints, and no rule names it."""
    found = apply_rules(plain_target(request), routes)
    if found is None:
        return []
    if found.effect == "ask":
        return [request._replace(default="ask")]
    minting = request._replace(default="deny")
    # A rule for a whole host was written to let traffic through, and with no thought of this route.
    if not any("/" in hit.pattern.rpartition("://")[2].rstrip("/*") for hit in decide(minting).hits):
        pattern = f"{request.method} {request.subject}:{request.port}{escape_text(request.path)}"
        raise Refusal(
            f"denied: {request.describe()}\n"
            "Rule: default (it hands out a credential, which the caller would then hold)\n"
            f"To allow it, a person can run: fb policy allow http {shlex.quote(pattern)}"
        )
    return [minting]
