"""Answering one call of an agent's hook."""

import hashlib
import posixpath
from collections.abc import Callable
from typing import Any, Literal

import orjson

from broker.agents.adapter import PATH_FIELDS, Json, Reply, ToolCall, phase_of, text
from broker.agents.known import adapter_named
from broker.errors import BrokerError, Refusal
from broker.permissions.callers import Caller
from broker.permissions.gate import Gate, Unanswered
from broker.policy.actions import Action
from broker.policy.context import Context
from broker.policy.decision import Decision, strictest

_MAX_OPEN_CALLS = 10_000

# Makes the caller from its audit fields, the agent's folder, and the folder that the tool call runs in.
CallerFactory = Callable[[dict[str, Any], str, str], Caller]


class Hooks:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        # Tool calls that were asked about, until the agent reports that they ran: their prompts' records.
        self._open_calls: dict[bytes, list[int | None]] = {}

    async def answer(self, agent: str, raw: bytes, caller_at: CallerFactory, wait: float) -> Reply:
        """Raises Unanswered if an ask is still in the queue after `wait` seconds."""
        adapter = adapter_named(agent)
        try:
            payload = orjson.loads(raw.removeprefix(b"\xef\xbb\xbf"))
            phase = phase_of(payload)
            if phase == "other" or payload.get("review_only"):
                return Reply()
            if phase == "after":
                for prompt in self._open_calls.pop(_identity(payload), ()):
                    self._gate.ran(prompt)
                return Reply()
            call = adapter.read(payload)
            who = {"program": agent, "session": text(payload, "session_id", "")[:64]}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            problem = (
                error if isinstance(error, ValueError) else "it lacks a field, or one has the wrong type"
            )
            raise BrokerError(f"this is not a hook call of {agent}: {problem}") from None
        if not call.actions:
            return Reply()

        caller = caller_at(who, call.cwd, posixpath.join(call.cwd, call.folder) if call.folder else call.cwd)
        actions = [*call.actions, *_entering(call, caller.context)]
        decisions = [await self._gate.judge(caller, action) for action in actions]
        decision = strictest(decisions)
        effect, reason = decision.effect, f"fb: {decision.reason}"
        if phase == "before":
            try:
                effect = await self._before(caller, call, decisions, _identity(payload), wait)
            except Unanswered:
                raise
            except Refusal as refusal:
                effect, reason = "deny", f"fb: {refusal}"
        elif effect == "ask" and _identity(payload) in self._open_calls and not call.can_prompt:
            effect = "allow"  # A person approved it in fb a moment ago, and need not do so twice.
        if effect == "allow" and not call.understood:
            return Reply()
        return adapter.reply(phase, effect, reason)

    async def _before(
        self, caller: Caller, call: ToolCall, decisions: list[Decision], identity: bytes, wait: float
    ) -> Literal["allow", "ask"]:
        gate, worst = self._gate, strictest(decisions)
        self._open_calls.pop(identity, None)
        if worst.effect == "allow":
            for decision in decisions:
                gate.note_allowed(caller, decision)
            return "allow"
        open_questions = [decision for decision in decisions if decision.effect == worst.effect]
        if call.can_prompt and gate.may_be_asked_by_agent(caller, worst):
            self._remember(identity, [await gate.record_prompt(caller, one) for one in open_questions])
            return "ask"
        self._remember(identity, await gate.clear(caller, open_questions, wait))
        return "allow"

    def _remember(self, identity: bytes, prompts: list[int | None]) -> None:
        if len(self._open_calls) >= _MAX_OPEN_CALLS:
            del self._open_calls[next(iter(self._open_calls))]
        self._open_calls[identity] = prompts


def _entering(call: ToolCall, context: Context) -> list[Action]:
    """Naming a folder for a command is a `cd`, and `git log` there names no path of its own."""
    runs = any(action.capability == "shell" for action in call.actions)
    # A workspace counts wherever its own links lead, so its top is always inside it.
    if not runs or not context.workspace or context.cwd in context.workspace:
        return []
    is_inside = context.in_workspace(context.files.resolve(context.cwd))
    return [] if is_inside else [Action.file("read", context.cwd)]


def _identity(payload: Json) -> bytes:
    """The same for each event of one tool call. Not all of them carry the call's id."""
    given = payload.get("tool_input")
    named = [given.get(name) for name in ("command", *PATH_FIELDS)] if isinstance(given, dict) else []
    what = named if any(named) else given
    parts = (payload.get("session_id"), payload.get("tool_name"), what)
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).digest()
