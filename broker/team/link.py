"""A device's broker: it holds no secret, and follows its team broker's rules, secrets and answers."""

import asyncio
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from broker import secret_changes
from broker.binding import Secret
from broker.credentials.loan import Lender, Loan
from broker.errors import BrokerError, Refusal
from broker.log import explain, log
from broker.permissions import changes
from broker.permissions.callers import Caller
from broker.permissions.rulebook import Rulebook, checked
from broker.policy.project import narrowing
from broker.proxy.upstream import TEAM, Unreachable
from broker.services import Services
from broker.team.board import Changes
from broker.team.connection import Membership
from broker.team.devices import scope_prefix
from broker.team.mirror import Mirror
from broker.team.protocol import POLL_SECONDS, Asker, Borrowing, Lent, Loans, State, Wanted
from broker.team.relayed import RelayedLoan
from vault.documents import Documents
from vault.records import SECRET, Record

_DEVICE_RULES, _SECRETS = "device-rules", "team-secrets"
_RETRY_SECONDS = (0.2, 0.5, 1, 2, 5)
_FIRST_CONTACT_SECONDS = 3
_MAX_WORDS = _MAX_WORD = 128  # of a command. The team only looks for its subcommand.
_DECIDED_THERE = ("http", "aws", "secret")


class Link:
    loan_class = RelayedLoan

    def __init__(self, services: Services, stored: bytes) -> None:
        self._documents = Documents(services.vault)
        self._services = services
        self.membership = Membership(**orjson.loads(stored))
        self.problem = "no contact yet"
        self._mirror = Mirror(services.gate, scope_prefix(self.membership.device))
        self._stamps: dict[str, str] = {}
        self._tried = asyncio.Event()
        self._retry_now = asyncio.Event()
        services.gate.defer_to_team(narrowing(self._documents.read(_DEVICE_RULES, default=b"").decode()))
        self._know(orjson.loads(self._documents.read(_SECRETS, default=b"[]")))
        self._tasks = [asyncio.create_task(self._follow()), asyncio.create_task(self._share())]

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def require_contact(self) -> None:
        """Without it, the list of secrets may be empty or old, and errors would mislead."""
        if self.problem:
            self._retry_now.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tried.wait(), _FIRST_CONTACT_SECONDS)
        if self.problem:
            raise BrokerError(self.problem)

    async def borrow(
        self,
        secrets: Sequence[Secret],
        caller: Caller,
        command: Sequence[str],
        inherited: Mapping[str, str],
        wait: float,
    ) -> list[Loan]:
        wanted = [Wanted(name=secret.name, variable=secret.variable) for secret in secrets]
        # The team needs to know of no other variable, and one holds this device's proxy login.
        told = {name: "" for name in inherited if name == "AWS_ENDPOINT_URL"}
        words = [os.fsencode(word[-_MAX_WORD:]).decode(errors="replace") for word in command[:_MAX_WORDS]]
        lent = await self._ask_for(wanted, caller, wait, command=words, inherited=told) if wanted else []
        lender = Lender(self._services, caller)
        return [
            RelayedLoan(secret, lender, RelayedLoan.kept(one))
            for secret, one in zip(secrets, lent, strict=True)
        ]

    async def renew(self, loan: RelayedLoan) -> Lent:
        wanted = Wanted(
            name=loan.secret.name, variable=loan.secret.variable, earlier_pass=loan.lent.loan_pass
        )
        [lent] = await self._ask_for([wanted], loan.lender.caller, math.inf)
        return loan.lent.model_copy(update={"loan_pass": lent.loan_pass})

    async def _ask_for(self, wanted: list[Wanted], caller: Caller, wait: float, **more: Any) -> list[Lent]:
        rules = [
            rule for layer in caller.narrowing for rule in layer.rules if rule.capability in _DECIDED_THERE
        ]
        asker = Asker(
            who=caller.who,
            cwd=caller.context.cwd,
            scope=caller.scope,
            interactive=caller.interactive,
            narrowing=rules,
        )
        asker.require_small()
        borrowing = Borrowing(asker=asker, secrets=wanted, wait=min(wait, 1e6), **more)
        return Loans.model_validate_json(
            await self._call("loans", borrowing.model_dump_json(exclude_defaults=True))
        ).loans

    async def _call(self, operation: str, body: str) -> bytes:
        """On a warm connection if there is one. Each call is safe to repeat."""
        pool = self._services.upstreams
        idle = pool.take_idle(TEAM)
        upstream = idle or await self.membership.connect()
        try:
            answer = await self.membership.call(upstream, operation, body.encode())
        except BaseException as error:
            upstream.channel.abort()
            if idle and isinstance(error, Unreachable):
                return await self._call(operation, body)
            raise
        pool.give_back(TEAM, upstream)
        return answer

    async def _follow(self) -> None:
        failures = 0
        while True:
            try:
                # After a failure, without stamps: the answer then comes at once.
                seen = State(stamps={} if self.problem else self._stamps).model_dump_json()
                answer = await asyncio.wait_for(self._call("state", seen), POLL_SECONDS + 10)
                await self._take(State.model_validate_json(answer))
                self.problem, failures = "", 0
            except Exception as error:
                problem = (
                    f"{self.membership.url} does not answer"
                    if isinstance(error, TimeoutError)
                    else str(explain(error))
                )
                if problem != self.problem:
                    log.warning("%s", problem)
                self.problem, failures = problem, failures + 1
            self._tried.set()
            self._tried = asyncio.Event()
            if failures:
                self._retry_now.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._retry_now.wait(), _RETRY_SECONDS[:failures][-1])

    async def _take(self, state: State) -> None:
        """It is stored, so that hooks and running commands go on after a restart, team or no team."""
        services, documents = self._services, self._documents
        if state.rules is not None and state.rules != services.gate.rulebook.text:
            settings = await asyncio.to_thread(checked, state.rules)
            stored = await asyncio.to_thread(
                Rulebook.store, documents, state.rules, settings, "from the team"
            )
            await changes.put_in_force(services, stored)
        if state.device_rules is not None:
            own = state.device_rules.encode()
            await asyncio.to_thread(documents.update, _DEVICE_RULES, lambda _: own, b"")
            services.gate.defer_to_team(narrowing(state.device_rules))
        if state.secrets is not None:
            self._know(state.secrets)
            await asyncio.to_thread(documents.update, _SECRETS, lambda _: orjson.dumps(state.secrets), b"")
        if state.board is not None:
            self._mirror.incoming(state.board)
            await services.gate.settle_decided()
        self._stamps = state.stamps

    def _know(self, described: list[dict[str, Any]]) -> None:
        secret_changes.follow(self._services, {one["name"]: _without_value(**one) for one in described})

    async def _share(self) -> None:
        queue = self._services.gate.approvals
        while True:
            # Neither a grant's end nor a change in who waits is announced.
            is_quiet = not (queue.kept() or self._services.gate.grants or self._mirror.outgoing())
            await queue.change_after(queue.revision, _RETRY_SECONDS[-1] if is_quiet else _RETRY_SECONDS[0])
            await asyncio.sleep(0.01)  # Its record is written by then.
            news = self._mirror.outgoing()
            with suppress(BrokerError):  # It is sent again.
                # One by one, so that an ask which the team refuses holds up no other.
                for part in [
                    Changes(ended_grants=news.ended_grants),
                    *(Changes(asks=[ask]) for ask in news.asks),
                ]:
                    if part:
                        await self._post(part)

    async def _post(self, news: Changes) -> None:
        try:
            await self._call("asks", news.model_dump_json())
            self._mirror.sent(news)
        except Refusal as error:
            for ask in news.asks:
                log.warning("approval %s cannot go to the team: %s", ask.id, error)
                self._mirror.give_up(ask)


def _without_value(name: str, kind: str, version: int, created: int, **binding: Any) -> Record:
    return Record(SECRET, name, version, kind, orjson.dumps(binding).decode(), created, b"")
