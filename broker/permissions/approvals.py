"""The one queue of asks that wait for a person."""

import asyncio
import re
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from broker.errors import BrokerError, Refusal
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.policy.decision import Decision
from broker.policy.tiers import Tier

State = Literal["pending", "allowed", "denied"]

# How long an approval is remembered after it enters each state.
LIFETIME_SECONDS: dict[State, int] = {
    "pending": 3600,
    "allowed": 600,  # for a caller that had stopped waiting; its retry uses it up
    "denied": 60,  # so that a loop of retries does not ask again at once
}
# How many approvals, and how many characters of them, may be kept.
_ROOM_PER_SCOPE = (100, 4 << 20)
_ROOM_IN_ALL = (1000, 64 << 20)
_WATCHER_GAP_SECONDS = 2  # between one poll of a watcher and its next

Key = tuple[str, str, Action]


@dataclass(eq=False)
class Approval:
    caller: Caller
    decision: Decision
    tiers: list[Tier]  # fixed when it is asked, so that a person grants what they were shown
    id: str = field(default_factory=lambda: secrets.token_hex(3))
    asked: float = field(default_factory=time.time)
    since: float = field(default_factory=time.time)
    state: State = "pending"
    prompt: int | None = None  # its record in the audit log
    waiting: int = 0
    is_adopted: bool = False  # Another replica or a device asked it, and only that can decide it again.
    waiting_elsewhere: int = 0
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    code_for: str = ""  # Set if a yes has to bring a one-time code, which no rule can stand in for.
    code: str = field(default="", repr=False)

    @property
    def is_stale(self) -> bool:
        return time.time() - self.since > LIFETIME_SECONDS[self.state] and not self.waiting

    @property
    def is_taken(self) -> bool:
        """A yes is for those who waited for it or, if nobody did, for the first retry."""
        return self.state == "allowed" and self.waiting > 0

    def take_code(self, code: str) -> None:
        if not re.fullmatch("[0-9]{6}", code):
            raise BrokerError(f"approval {self.id} needs a six-digit code: fb approvals allow {self.id}")
        self.code = code

    async def wait_for_code(self) -> str:
        """For as long as the question stays in the queue."""
        with self.joined():
            await self.wait_until(asyncio.get_running_loop().time() + LIFETIME_SECONDS["pending"])
        if self.state != "allowed":
            raise Refusal(f"approval {self.id} got no code. Do not try it again, nor in another way.")
        return self.code

    @contextmanager
    def joined(self) -> Iterator[None]:
        self.waiting += 1
        try:
            yield
        finally:
            self.waiting -= 1

    async def wait_until(self, deadline: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self.answered.wait()


def _key(caller: Caller, action: Action) -> Key:
    return (caller.scope, caller.context.cwd, action)


def _owner(approval: Approval) -> str:
    """A device chooses its own scopes, so they all share one allowance."""
    return str(approval.caller.who.get("device") or approval.caller.scope)


def _fills(keys: Collection[Key], count: int, characters: int) -> bool:
    return len(keys) >= count or sum(len(action.subject) for _, _, action in keys) > characters


class Approvals:
    def __init__(self) -> None:
        self._by_key: dict[Key, Approval] = {}
        self._changed = asyncio.Event()
        self.revision = 0
        self._watchers = 0
        self._last_watched = float("-inf")

    def pending(self) -> list[Approval]:
        return [one for one in self._by_key.values() if one.state == "pending" and not one.is_stale]

    def kept(self) -> list[Approval]:
        """The answered ones too, until their yes or no has been used."""
        return list(filter(self.holds, self._by_key.values()))

    def holds(self, approval: Approval) -> bool:
        return (
            self._by_key.get(_key(approval.caller, approval.decision.action)) is approval
            and not approval.is_stale
        )

    def get(self, approval_id: str) -> Approval:
        for approval in self.pending():
            if approval.id == approval_id:
                return approval
        raise BrokerError(f"no approval {approval_id} is waiting; `fb approvals` lists those that are")

    def find(self, caller: Caller, action: Action) -> Approval | None:
        """Identical asks merge."""
        found = self._by_key.get(_key(caller, action))
        return None if found is None or found.is_stale or found.is_taken else found

    def add(self, approval: Approval) -> None:
        self._by_key = {key: one for key, one in self._by_key.items() if not one.is_stale}
        in_scope = [key for key, one in self._by_key.items() if _owner(one) == _owner(approval)]
        if _fills(in_scope, *_ROOM_PER_SCOPE) or _fills(self._by_key, *_ROOM_IN_ALL):
            raise Refusal("too many approvals are waiting already; a person can run `fb approvals watch`")
        self._by_key[_key(approval.caller, approval.decision.action)] = approval
        self._announce()

    def settle(self, approval: Approval, state: State) -> None:
        approval.state, approval.since = state, time.time()
        approval.answered.set()
        self._announce()

    def forget(self, approval: Approval) -> None:
        key = _key(approval.caller, approval.decision.action)
        if self._by_key.get(key) is approval:
            del self._by_key[key]
            self._announce()

    def forget_scope(self, scope: str) -> None:
        for approval in [one for key, one in self._by_key.items() if key[0] == scope]:
            self.settle(approval, "denied")
            self.forget(approval)

    def refuse_all(self) -> None:
        for approval in self.pending():
            self.settle(approval, "denied")

    @property
    def is_watched(self) -> bool:
        return self._watchers > 0 or time.monotonic() - self._last_watched < _WATCHER_GAP_SECONDS

    @contextmanager
    def watched(self) -> Iterator[None]:
        self._watchers += 1
        try:
            yield
        finally:
            self._watchers -= 1
            self._last_watched = time.monotonic()

    async def change_after(self, revision: int, seconds: float) -> None:
        if revision == self.revision:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), seconds)

    def _announce(self) -> None:
        self.revision += 1
        self._changed.set()
        self._changed = asyncio.Event()
