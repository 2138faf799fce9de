"""What of a device's own asks may go on the board. It wrote every byte, and a person will act on them."""

import re
from collections.abc import Iterable
from typing import Any

from broker.errors import Refusal
from broker.policy.actions import TOOLS
from broker.policy.context import Context, Policy
from broker.policy.matcher import BadPattern
from broker.policy.rules import Rule
from broker.policy.tiers import Tier, scope_tiers
from broker.team.board import Ask, Board, Changes, said_by_device
from broker.team.devices import Device

MAX_ASKS, MAX_BYTES = 100, 1 << 20
_MAX_TIERS, _MAX_RULES_OF_TIER = 4, 50
_ID = re.compile("[0-9a-f]{6}")
_LABEL = re.compile("[a-z ]{1,40}")


def admissible(board: Board, changes: Changes, device: Device, now: float) -> Changes:
    """A device may ask, and may give up what is its own. It answers nothing and grants nothing."""
    own, asks = board.part_of(device.scope_prefix), {}
    for ask in changes.asks:
        if old := own.asks.get(ask.id):
            asks[ask.id] = old.model_copy(update={"used": ask.used, "waiting": ask.waiting})
        elif ask.scope.startswith(device.scope_prefix) and ask.id not in board.asks and not ask.used:
            asks[ask.id] = _unanswered(ask, device, now)
    # Used ones count too, for as long as the board keeps them.
    kept = (asks | own.asks).values()
    is_full = len(kept) > MAX_ASKS or sum(len(ask.model_dump_json()) for ask in kept) > MAX_BYTES
    if is_full and asks.keys() - own.asks.keys():
        raise Refusal("this device has too many approvals waiting")
    return Changes(asks=list(asks.values()), ended_grants=list(own.grants.keys() & changes.ended_grants))


def offered(ask: Ask, policy: Policy, context: Context) -> list[Tier]:
    """Its scopes, such that each grants what a person sees of it. A grant "always" reaches the whole team."""
    if ask.decision.action.capability in TOOLS:  # They depend on the device's files.
        tiers = [tier for tier in ask.tiers[:_MAX_TIERS] if _is_about_tools(tier)]
    else:
        tiers = scope_tiers(ask.decision, policy, context)
    # An answer names its scope by the label.
    labelled = (Tier(tier.label + _silenced_by(tier.rules), tier.rules) for tier in tiers)
    return list({tier.label: tier for tier in labelled}.values())


def _unanswered(ask: Ask, device: Device, now: float) -> Ask:
    action = ask.decision.action
    if not _ID.fullmatch(ask.id) or action.capability == "aws" or action.injected:
        raise Refusal("that is not a question that a device can ask")
    # A person is shown the parts in place of the reason, and only tools have any.
    parts = (part._replace(parts=()) for part in ask.decision.parts if action.capability in TOOLS)
    ours: dict[str, Any] = {
        "decision": ask.decision._replace(effect="ask", parts=tuple(parts)),
        "who": said_by_device(ask.who) | device.who,
        "asked": now,
        "since": now,
    }
    return ask.model_copy(update=ours | {"state": "pending", "code": "", "code_for": "", "prompt": None})


def _is_about_tools(tier: Tier) -> bool:
    is_small = _LABEL.fullmatch(tier.label) and 0 < len(tier.rules) <= _MAX_RULES_OF_TIER
    return bool(is_small) and all(rule.capability in TOOLS and _is_as_shown(rule) for rule in tier.rules)


def _is_as_shown(rule: Rule) -> bool:
    """A person is shown a rule's capability and first pattern, so it must hold nothing more."""
    try:
        return rule == Rule("allow", rule.capability, rule.match[:1], despite=rule.despite) and any(
            rule.matchers()
        )
    except BadPattern:
        return False


def _silenced_by(rules: Iterable[Rule]) -> str:
    """Only the device says that these ask rules matched, so the person is told which would fall silent."""
    patterns = sorted({pattern for rule in rules for pattern in rule.despite})
    return f" (silences `{'`, `'.join(patterns)}`)" if patterns else ""
