"""The gate that hooks, `fb secret run` and the proxy all pass: decide, ask a person if need be, record."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, NoReturn

from broker.audit import Audit
from broker.errors import Refusal
from broker.permissions.approvals import Approval, Approvals
from broker.permissions.callers import Caller
from broker.permissions.glance import at_a_glance
from broker.permissions.notifications import Notifier
from broker.permissions.rulebook import Rulebook
from broker.policy.actions import TOOLS, Action
from broker.policy.context import Policy
from broker.policy.decision import Decision, strictest
from broker.policy.engine import decide, is_unruled
from broker.policy.redaction import redact, redact_action
from broker.policy.refusals import refusal
from broker.policy.rules import RuleSet
from broker.policy.tiers import scope_tiers


class Unanswered(Refusal):
    """An ask that is still in the queue."""

    def __init__(self, message: str, approval_id: str) -> None:
        super().__init__(message)
        self.approval_id = approval_id


class Grant(NamedTuple):
    scope: str
    rules: RuleSet
    until: float
    id: str


class Gate:
    def __init__(self, rulebook: Rulebook, audit: Audit, known_values: Callable[[], Iterable[str]]) -> None:
        self.rulebook = rulebook
        self.approvals = Approvals()
        self.wait_seconds: float = 0
        self._audit = audit
        self._known_values = known_values
        self._notifier = Notifier()
        self.grants: list[Grant] = []
        self._next_expiry = math.inf
        self._generation = 0
        self._device_rules: tuple[RuleSet, ...] = ()

    def policy(self, caller: Caller) -> Policy:
        if time.time() > self._next_expiry:
            self.set_grants([grant for grant in self.grants if grant.until > time.time()])
        if caller.pooled is None or caller.pooled[0] != self._generation:
            today = self.rulebook.settings
            base = caller.thread.rulebook.settings if caller.thread else today
            denies = () if base is today else (today.rules.denies,)
            granted = (grant.rules for grant in self.grants if grant.scope == caller.scope)
            caller.pooled = (
                self._generation,
                Policy.of(base, *denies, *self._device_rules, *caller.narrowing, *granted),
            )
        return caller.pooled[1]

    def _unnarrowed(self, caller: Caller) -> Policy:
        return self.policy(caller).without(*self._device_rules, *caller.narrowing)

    def decide(self, caller: Caller, action: Action) -> Decision:
        decision = decide(action, self.policy(caller), caller.context)
        if decision.effect == "ask" and action.default == "deny":
            # An agent can write a project's rules, so their ask must not make a deny approvable.
            return strictest([decision, decide(action, self._unnarrowed(caller), caller.context)])
        if (
            self._device_rules
            and action.capability == "secret"
            and decision.effect == "ask"
            and decision.hits
        ):
            return decision._replace(effect="allow")  # The team broker asks, and once is enough.
        return decision

    def objections(self, caller: Caller, actions: Iterable[Action]) -> list[Decision]:
        """The decisions on these that are not an allow."""
        policy, found = self.policy(caller), []
        for action in actions:
            if not is_unruled(action, policy):
                decision = self.decide(caller, action)
                if decision.effect != "allow":
                    found.append(decision)
        return found

    async def judge(self, caller: Caller, action: Action) -> Decision:
        """As `decide`, but what may walk a folder does so off the event loop."""
        if action.capability in TOOLS:
            case = (action, self.policy(caller), caller.context)
            return at_a_glance(*case) or await asyncio.to_thread(decide, *case)
        return self.decide(caller, action)

    async def permit(self, caller: Caller, decisions: Sequence[Decision], wait: float = math.inf) -> None:
        """Return if the broker may go ahead, as it is about to. Else raise Refusal."""
        for prompt in await self.clear(caller, decisions, wait):
            self.ran(prompt)

    async def clear(self, caller: Caller, decisions: Sequence[Decision], wait: float) -> list[int | None]:
        """Turn every ask into a person's yes, and return the prompts' records. Raises Refusal otherwise."""
        for decision in decisions:
            if decision.effect == "deny":
                await self._refuse(caller, decision)
        asks = _distinct_asks(decisions)
        if asks and not caller.interactive:
            self._audit.note("prompt", self._record(caller, asks[0]) | {"answer": "nobody to ask"})
            raise Refusal(await self._explain(caller, asks[0]))

        deadline = asyncio.get_running_loop().time() + min(wait, self.wait_seconds)
        with ExitStack() as joined:
            approvals = [await self._ask(caller, decision, joined) for decision in asks]
            for approval in approvals:
                await approval.wait_until(deadline)
                await self._require_allowed(caller, approval)
            for approval in approvals:
                self.approvals.forget(approval)
        return [approval.prompt for approval in approvals]

    async def ask_for_code(self, caller: Caller, action: Action, code_for: str) -> Approval:
        """Queue a question that a person answers with a one-time code."""
        if not caller.interactive:
            raise Refusal(f"this needs the MFA code for {code_for}, and nobody may be asked for it")
        approval = self.approvals.find(caller, action)
        if approval is None or approval.state == "allowed":  # A code works once.
            approval = Approval(
                caller, Decision("ask", action, "it needs an MFA code"), [], code_for=code_for
            )
            # An event of its own, since the report could propose no rule that saves it.
            await self._queue(approval, "code prompt")
        return approval

    async def _refuse(self, caller: Caller, decision: Decision) -> NoReturn:
        self._audit.note("refusal", self._record(caller, decision))
        raise Refusal(await self._explain(caller, decision))

    async def _require_allowed(self, caller: Caller, approval: Approval) -> None:
        # The rules may have changed during the wait, and no approval lifts a deny.
        decision = await self.judge(caller, approval.decision.action)
        if decision.effect == "deny":
            await self._refuse(caller, decision)
        if approval.state == "denied":
            raise Refusal(f"approval {approval.id} was refused. Do not try it again, nor in another way.")
        if decision.effect == "ask" and approval.state != "allowed":
            once = "" if approval.decision.lasts else " once"
            advice = f"To allow it{once}, a person can run: fb approvals allow {approval.id}. Then try again."
            raise Unanswered(f"{await self._explain(caller, decision)}\n{advice}", approval.id)

    def may_be_asked_by_agent(self, caller: Caller, decision: Decision) -> bool:
        """Whether an agent's own prompt may stand in for the queue: for a tool, while nobody watches that."""
        about_tool = decision.effect == "ask" and not decision.guards_credential
        found = self.approvals.find(caller, decision.action)
        is_answered = found is not None and found.state != "pending"
        return about_tool and caller.interactive and not (self.approvals.is_watched or is_answered)

    def record_prompt(self, caller: Caller, decision: Decision, **more: str) -> asyncio.Future[int]:
        return self._audit.write("prompt", self._record(caller, decision) | more)

    def note_allowed(self, caller: Caller, decision: Decision) -> None:
        """Once the answer is on its way, so that a hook does not wait for the redaction."""
        asyncio.get_running_loop().call_soon(
            lambda: self._audit.note("action", self._record(caller, decision))
        )

    def ran(self, prompt: int | None) -> None:
        if prompt is not None:
            self._audit.note("outcome", {"ran": True}, about=prompt)

    def _record(self, caller: Caller, decision: Decision) -> dict[str, Any]:
        """What the log keeps of a decision: enough for the report to decide it again."""
        context = caller.context
        of_thread = {
            "lent": sorted(context.lent),
            "trust_all": context.trust_all,
            "trusted_tools": sorted(context.trusted_tools),
        }
        return {
            **caller.who,
            **{name: option for name, option in of_thread.items() if option},
            "request": redact_action(decision.action, self._known_values()).to_json(),
            "cwd": context.cwd,
            "workspace": context.workspace,
            "decision": decision.effect,
            "rule": redact(decision.rule),
        }

    def use(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.refresh()

    def defer_to_team(self, device_rules: RuleSet) -> None:
        self._device_rules = (device_rules,)
        self.refresh()

    def grant(self, scope: str, rules: RuleSet, seconds: float) -> None:
        self.set_grants([*self.grants, Grant(scope, rules, time.time() + seconds, secrets.token_hex(8))])

    def end_scope(self, scope: str) -> None:
        self.set_grants([grant for grant in self.grants if grant.scope != scope])
        self.approvals.forget_scope(scope)

    def refresh(self) -> None:
        """Pool every caller's rules anew."""
        self._generation += 1

    async def settle_decided(self) -> None:
        """Release the asks that the rules now answer by themselves."""
        for approval in self.approvals.pending():
            if approval.is_adopted:
                continue
            effect = (await self.judge(approval.caller, approval.decision.action)).effect
            if effect != "ask" and approval.state == "pending" and not approval.code_for:
                self._audit.note("outcome", {"answer": f"{effect} by a new rule"}, about=approval.prompt)
                self.approvals.settle(approval, "allowed" if effect == "allow" else "denied")
                self.approvals.forget(approval)

    def set_grants(self, grants: list[Grant]) -> None:
        self.grants = grants
        self._next_expiry = min((grant.until for grant in grants), default=math.inf)
        self.refresh()

    async def _ask(self, caller: Caller, decision: Decision, joined: ExitStack) -> Approval:
        tiers = await asyncio.to_thread(scope_tiers, decision, self.policy(caller), caller.context)
        approval = self.approvals.find(caller, decision.action)  # Only now: another may have asked meanwhile.
        if approval:
            joined.enter_context(approval.joined())
            return approval
        approval = Approval(caller, decision, tiers)
        joined.enter_context(approval.joined())
        await self._queue(approval, "prompt")
        return approval

    async def _queue(self, approval: Approval, event: str) -> None:
        self.approvals.add(approval)
        try:
            record = self._record(approval.caller, approval.decision) | {"approval": approval.id}
            approval.prompt = await self._audit.write(event, record)
        except BaseException:
            self.approvals.forget(approval)
            raise
        if self.rulebook.settings.switches.notifications:
            asked = redact_action(approval.decision.action, self._known_values()).describe()[:200]
            self._notifier.notify(f"May it {asked}? Answer with `fb approvals watch`.")

    async def _explain(self, caller: Caller, decision: Decision) -> str:
        policy = self._unnarrowed(caller) if decision.action.default == "deny" else self.policy(caller)
        thread = caller.thread.name if caller.thread else ""
        return await asyncio.to_thread(refusal, decision, policy, caller.context, thread)


def _distinct_asks(decisions: Sequence[Decision]) -> list[Decision]:
    """A request on a guarded route is decided twice. The later question says more, and serves for both."""
    asks = (one for one in decisions if one.effect == "ask")
    return list({one.action._replace(default="ask", route_depths=()): one for one in asks}.values())
