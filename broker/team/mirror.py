"""Keeping this broker's queue and grants the same as the shared board, so that anyone can answer anywhere."""

import time
from contextlib import suppress
from typing import NamedTuple

from broker.errors import Refusal
from broker.permissions.approvals import Approval, State
from broker.permissions.callers import caller_elsewhere
from broker.permissions.gate import Gate, Grant
from broker.policy.rules import RuleSet
from broker.team.board import Ask, Board, Changes, SharedGrant

# A device that crashes never says that its thread has ended.
_MAX_GRANT_SECONDS = 24 * 3600
_SHARED_SCOPES = ("device ", "host ")


class _Told(NamedTuple):
    state: State
    used: bool
    waiting: int


class Mirror:
    def __init__(self, gate: Gate, prefix: str) -> None:
        """`prefix` tells this machine's scopes from the same folders and threads on another."""
        self._gate = gate
        self._prefix = prefix
        self._approvals: dict[str, Approval] = {}
        self._told: dict[str, _Told] = {}
        self._grants: set[str] = set()  # those on the board
        self._held: set[str] = set()  # those in the gate, when it was last looked at
        self._ended: dict[str, float] = {}  # each with a time after which no board can hold it
        self.is_behind = False  # The board has an ask for which the queue had no place.

    def outgoing(self) -> Changes:
        queue, grants = self._gate.approvals, self._gate.grants
        self._notice_endings()
        self._approvals |= {one.id: one for one in queue.kept() if one.prompt is not None}
        latest = time.time() + _MAX_GRANT_SECONDS
        return Changes(
            asks=[
                self._ask(approval, told)
                for key, approval in self._approvals.items()
                if (told := _Told(approval.state, not queue.holds(approval), approval.waiting))
                != self._told.get(key)
            ],
            grants=[
                SharedGrant(
                    id=one.id,
                    scope=self._shared(one.scope),
                    rules=one.rules.rules,
                    until=min(one.until, latest),
                )
                for one in grants
                if one.id not in self._grants
            ],
            ended_grants=list(self._grants - {grant.id for grant in grants}),
        )

    def sent(self, changes: Changes) -> None:
        for ask in changes.asks:
            self._told[ask.id] = _Told(ask.state, ask.used, ask.waiting)
            if ask.used:
                self._approvals.pop(ask.id, None)
        self._grants = (self._grants | {grant.id for grant in changes.grants}) - set(changes.ended_grants)

    def give_up(self, ask: Ask) -> None:
        """The board will not take it, so nobody could answer it."""
        if approval := self._approvals.pop(ask.id, None):
            self._gate.approvals.settle(approval, "denied")
            self._gate.approvals.forget(approval)

    def incoming(self, board: Board) -> None:
        self._take_grants(board)
        queue, self.is_behind = self._gate.approvals, False
        for ask in board.asks.values():
            if ask.id not in self._told and ask.id not in self._approvals and not ask.used:
                self._adopt(ask)
                self.is_behind |= ask.id not in self._approvals
            if approval := self._approvals.get(ask.id):
                approval.waiting_elsewhere = ask.waiting if approval.is_adopted else 0
                if approval.state == "pending" and ask.state != "pending":
                    approval.code = ask.code
                    queue.settle(approval, ask.state)
                if ask.used:
                    queue.forget(approval)
        # An ask of our own that the board lacks is told again.
        adopted = {key for key, approval in self._approvals.items() if approval.is_adopted}
        self._told = {key: told for key, told in self._told.items() if key in board.asks or key in adopted}

    def _notice_endings(self) -> None:
        """A board from before a grant ended here must not bring it back."""
        now, held = time.time(), {grant.id for grant in self._gate.grants}
        if ended := self._held - held:
            self._ended = {key: until for key, until in self._ended.items() if until > now}
            self._ended |= dict.fromkeys(ended, now + _MAX_GRANT_SECONDS)
        self._held = held

    def _take_grants(self, board: Board) -> None:
        self._notice_endings()
        kept = [one for one in self._gate.grants if one.id in board.grants or one.id not in self._grants]
        known = self._grants | {grant.id for grant in kept}
        new = [
            Grant(one.scope.removeprefix(self._prefix), RuleSet(one.rules), one.until, one.id)
            for one in board.grants.values()
            if one.id not in known and one.id not in self._ended
        ]
        self._grants, self._held = set(board.grants), {grant.id for grant in kept + new}
        if new or len(kept) < len(self._gate.grants):
            self._gate.set_grants(kept + new)

    def _adopt(self, ask: Ask) -> None:
        caller = caller_elsewhere(ask.who, ask.cwd, ask.scope.removeprefix(self._prefix))
        approval = Approval(
            caller,
            ask.decision,
            ask.tiers,
            ask.id,
            ask.asked,
            ask.since,
            prompt=ask.prompt,
            code_for=ask.code_for,
            is_adopted=True,
        )
        if not self._gate.approvals.find(caller, ask.decision.action):
            with suppress(Refusal):  # The queue is full. It is taken up once there is room.
                self._gate.approvals.add(approval)
                self._approvals[ask.id], self._told[ask.id] = approval, _Told(ask.state, False, 0)

    def _ask(self, approval: Approval, told: _Told) -> Ask:
        caller = approval.caller
        same = ("id", "decision", "tiers", "asked", "since", "prompt", "code_for", "code")
        fields = {name: getattr(approval, name) for name in same} | told._asdict()
        return Ask(scope=self._shared(caller.scope), cwd=caller.context.cwd, who=caller.who, **fields)

    def _shared(self, scope: str) -> str:
        return scope if scope.startswith(_SHARED_SCOPES) else self._prefix + scope
