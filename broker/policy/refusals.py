"""A refusal, worded for an agent to pass on to a person."""

import json
import shlex

from broker.policy.context import Context, Policy
from broker.policy.decision import Decision, strictest
from broker.policy.settings import rule_fields
from broker.policy.text import printable
from broker.policy.tiers import scope_tiers

_QUOTED_LENGTH = 300


def refusal(decision: Decision, policy: Policy, context: Context, thread: str = "") -> str:
    """For a deny, or an ask that nobody approved: what, by which rule, and what would allow it."""
    verdict = "denied" if decision.effect == "deny" else "this needs a person's approval"
    lines = [f"{verdict}: {_shortened(decision.action.describe())}"]
    part = strictest(decision.deciding_parts).action
    if part.subject != decision.action.subject:
        lines.append(f"Part: {_shortened(part.describe())}")
    lines.append(f"Rule: {decision.rule} ({_shortened(printable(decision.reason))})")
    if commands := remedy(decision, policy, context):
        lines.append(f"To allow it, a person can run: {commands}")
        lines += _overriding_rules(decision, policy, context)
        if thread:
            lines.append(f"This thread takes new rules after: fb thread reload {thread}")
    elif decision.action.injected:
        pin = [
            "fb",
            "secret",
            "bind",
            decision.action.subject,
            "--inject-into",
            shlex.join(decision.action.words),
        ]
        lines.append(f"To pin this command, a person can run: {_shortened(printable(shlex.join(pin)))}")
    else:
        lines.append("No rule can allow it as written. Reword it, or ask a person.")
    return "\n".join(lines)


def remedy(decision: Decision, policy: Policy, context: Context) -> str | None:
    """The narrowest change of rules that allows the action, as shell text; None if there is none."""
    if any(part.hits for part in decision.deciding_parts):
        return "fb policy edit"  # a plain allow would lose to that rule
    for tier in scope_tiers(decision, policy, context)[:1]:
        commands = " && ".join(_allow_command(rule.capability, rule.match[0]) for rule in tier.rules)
        return commands if commands.isprintable() else "fb policy edit"
    return None


def _overriding_rules(decision: Decision, policy: Policy, context: Context) -> list[str]:
    """What to write in the editor, since no command adds a rule with `despite`."""
    if decision.effect != "ask" or not any(part.hits for part in decision.deciding_parts):
        return []
    narrowest = scope_tiers(decision, policy, context)[:1]
    rules = [json.dumps(rule_fields(rule)) for tier in narrowest for rule in tier.rules]
    return [_shortened(f"The rules to add there: {', '.join(rules)}")] if rules else []


def _allow_command(capability: str, pattern: str) -> str:
    end_of_options = ["--"] if pattern.startswith("-") else []
    return shlex.join(["fb", "policy", "allow", capability, *end_of_options, pattern])


def _shortened(text: str) -> str:
    return text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "..."
