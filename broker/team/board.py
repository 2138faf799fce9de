"""The approvals and grants that replicas and devices share. No I/O."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from broker.permissions.approvals import LIFETIME_SECONDS, State
from broker.policy.decision import Decision
from broker.policy.rules import Rule
from broker.policy.tiers import Tier

DOCUMENT = "approvals"
_USED_SECONDS = 60  # Long enough for everyone who waited to see the answer.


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
    waiting: int = Field(ge=0, lt=1 << 31)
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
        return self.by_device().get(prefix, Board())

    def by_device(self) -> dict[str, "Board"]:
        """Under the prefix of its scopes."""
        parts: defaultdict[str, Board] = defaultdict(Board)
        for ask in self.asks.values():
            parts[_prefix(ask.scope)].asks[ask.id] = ask.model_copy(update={"code": ""})
        for grant in self.grants.values():
            parts[_prefix(grant.scope)].grants[grant.id] = grant
        return dict(parts)

    def ending(self, prefix: str) -> Changes:
        """What refuses every ask with this prefix, and ends every grant."""
        own = self.part_of(prefix)
        asks = [ask.model_copy(update={"state": "denied", "used": True}) for ask in own.asks.values()]
        return Changes(asks=asks, ended_grants=list(own.grants))


def parsed(stored: bytes) -> Board:
    try:
        return Board.model_validate_json(stored or b"{}")
    except ValidationError:  # Another version wrote it. Whoever still waits asks again.
        return Board()


def edited(changes_for: Callable[[Board], Changes], now: float, stored: bytes) -> bytes:
    board = parsed(stored)
    return board.after(changes_for(board), now).model_dump_json().encode()


def said_by_device(who: dict[str, Any]) -> dict[str, str]:
    """The few facts about a caller that a device may put in the team's records."""
    return {
        "program": "",
        **{name: str(who[name])[:255] for name in ("program", "lease", "thread") if name in who},
    }


def _prefix(scope: str) -> str:
    return "".join(scope.partition(": ")[:2])


def _lifetime(ask: Ask) -> float:
    return _USED_SECONDS if ask.used else LIFETIME_SECONDS[ask.state]
