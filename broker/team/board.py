"""The approvals and grants that replicas and devices share. No I/O."""

from typing import Any

from pydantic import BaseModel

from broker.errors import Refusal
from broker.permissions.approvals import LIFETIME_SECONDS, State
from broker.policy.decision import Decision
from broker.policy.rules import Rule
from broker.policy.tiers import Tier

_USED_SECONDS = 60  # Long enough for everyone who waited to see the answer.
_MAX_ASKS_OF_DEVICE, _MAX_BYTES_OF_DEVICE = 100, 1 << 20


class Ask(BaseModel):
    id: str
    scope: str
    cwd: str
    who: dict[str, Any]
    decision: Decision
    tiers: list[Tier]
    asked: float
    since: float
    state: State
    used: bool
    waiting: int
    prompt: int | None
    code_for: str
    code: str


class SharedGrant(BaseModel):
    id: str
    scope: str
    rules: tuple[Rule, ...]
    until: float


class Changes(BaseModel):
    asks: list[Ask] = []
    grants: list[SharedGrant] = []
    ended_grants: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.asks or self.grants or self.ended_grants)


class Board(BaseModel):
    asks: dict[str, Ask] = {}
    grants: dict[str, SharedGrant] = {}

    def after(self, changes: Changes, now: float) -> "Board":
        """What an ask says never changes, and its first answer stands."""
        asks = dict(self.asks)
        for new in changes.asks:
            old = asks.setdefault(new.id, new)
            news: dict[str, Any] = {"waiting": new.waiting}
            if old.state == "pending" and new.state != "pending":
                news |= {"state": new.state, "code": new.code, "since": now}
            if new.used and not old.used:
                news |= {"used": True, "since": now}
            asks[new.id] = old.model_copy(update=news)
        grants = self.grants | {grant.id: grant for grant in changes.grants}
        return Board(
            asks={key: ask for key, ask in asks.items() if now - ask.since < _lifetime(ask)},
            grants={
                key: one for key, one in grants.items() if one.until > now and key not in changes.ended_grants
            },
        )

    def part_of(self, prefix: str) -> "Board":
        """What one device may see."""
        asks = (
            ask.model_copy(update={"code": ""}) for ask in self.asks.values() if ask.scope.startswith(prefix)
        )
        grants = (grant for grant in self.grants.values() if grant.scope.startswith(prefix))
        return Board(asks={ask.id: ask for ask in asks}, grants={grant.id: grant for grant in grants})

    def admissible(self, changes: Changes, prefix: str, who: dict[str, str], now: float) -> Changes:
        """A device may ask, and may give up what is its own. It answers nothing and grants nothing."""
        own = self.part_of(prefix)
        asks = []
        for ask in changes.asks:
            if ask.scope.startswith(prefix) and (ask.id in own.asks or ask.id not in self.asks):
                unanswered = {"state": "pending", "code": "", "code_for": "", "prompt": None}
                stamped = {"asked": now, "since": now, "who": said_by_device(ask.who) | who}
                tiers = [tier for tier in ask.tiers if all(map(_is_as_shown, tier.rules))]
                asks.append(ask.model_copy(update={**unanswered, **stamped, "tiers": tiers}))
        kept = [ask for ask in ({ask.id: ask for ask in asks} | own.asks).values() if not ask.used]
        size = sum(len(ask.model_dump_json()) for ask in kept)
        if len(kept) > _MAX_ASKS_OF_DEVICE or size > _MAX_BYTES_OF_DEVICE:
            asks = [ask for ask in asks if ask.id in own.asks]
            if not asks:
                raise Refusal("this device has too many approvals waiting")
        return Changes(asks=asks, ended_grants=[key for key in changes.ended_grants if key in own.grants])


def said_by_device(who: dict[str, Any]) -> dict[str, str]:
    """The few facts about a caller that a device may put in the team's records."""
    return {
        "program": "",
        **{name: str(who[name])[:255] for name in ("program", "lease", "thread") if name in who},
    }


def _is_as_shown(rule: Rule) -> bool:
    """A person is shown a rule's capability and first pattern, so it must hold nothing more."""
    return rule.effect == "allow" and len(rule.match) == 1 and not (rule.regex or rule.examples)


def _lifetime(ask: Ask) -> float:
    return _USED_SECONDS if ask.used else LIFETIME_SECONDS[ask.state]
