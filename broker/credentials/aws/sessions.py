"""The key that a profile stands for right now. All leases share it, and it is renewed once for them all."""

import asyncio
import time
from collections.abc import Iterable

from broker.binding import Secret
from broker.credentials.aws import profiles, sso
from broker.credentials.aws.calls import DEFAULT_REGION, Calls
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.profiles import Profile, Role
from broker.credentials.loan import Lender
from broker.errors import Refusal
from broker.permissions.approvals import Approval
from broker.policy.actions import Action

_AHEAD_SECONDS = 300  # From here on it is renewed in the background.
_LAST_SECONDS = 60  # From here on requests wait for that.
_RETRY_SECONDS = 30


class Session:
    def __init__(self, name: str, profile: Profile) -> None:
        self.name = name
        self.profile = profile
        self.region = profile.region or DEFAULT_REGION
        self.is_stored = bool(profile.key and not profile.roles)
        self._key = profile.key if self.is_stored else None
        self._renewal: asyncio.Task[AccessKey] | None = None
        self._next_try = 0.0
        self._question: Approval | None = None

    def stored_key(self, secret: Secret) -> AccessKey:
        key = self.profile.key
        if key is None or key.seconds_left < 0:
            raise Refusal(f"the key in {secret.name} has expired; a person can run `fb secret set` again")
        return key

    async def key(self, secret: Secret, lender: Lender) -> AccessKey:
        if self.is_stored:
            return self.stored_key(secret)
        if self._key is None or self._key.seconds_left < _LAST_SECONDS:
            return await self._wait_for(self._renew(secret, lender), lender)
        # Nobody is asked for a code that no request needs yet.
        unattended = not any(role.SerialNumber for role in self.profile.roles)
        if unattended and self._key.seconds_left < _AHEAD_SECONDS and time.monotonic() > self._next_try:
            self._renew(secret, lender)
        return self._key

    async def assume(
        self, key: AccessKey, roles: Iterable[Role], secret: Secret, lender: Lender
    ) -> AccessKey:
        for role in roles:
            parameters = role.model_dump(exclude_none=True)
            if role.SerialNumber:
                parameters["TokenCode"] = await self._code(role, secret, lender)
            answer = await self._calls(secret, lender).make("sts:AssumeRole", key, **parameters)
            key = AccessKey.of(answer["Credentials"])
        return key

    async def _wait_for(self, renewal: "asyncio.Task[AccessKey]", lender: Lender) -> AccessKey:
        """A request waits for a person only so long. The renewal goes on, to use a code while it is fresh."""
        while not (await asyncio.wait([renewal], timeout=max(lender.services.gate.wait_seconds, 1)))[0]:
            if (question := self._question) and question.state == "pending":
                raise Refusal(
                    f"this needs the MFA code for {question.code_for}\n"
                    f"To enter it, a person can run: fb approvals allow {question.id}. Then try again."
                )
        return renewal.result()

    async def _code(self, role: Role, secret: Secret, lender: Lender) -> str:
        gate, code_for = lender.services.gate, f"{role.SerialNumber} (profile {self.name}, {role.RoleArn})"
        action = Action.aws("sts:AssumeRole", self.region)._replace(words=(secret.name, code_for))
        self._question = question = await gate.ask_for_code(lender.caller, action, code_for)
        code = await question.wait_for_code()
        if not is_current(secret, lender):
            raise Refusal(f"{secret.name} was changed during the wait; try again")
        gate.ran(question.prompt)
        return code

    def _renew(self, secret: Secret, lender: Lender) -> "asyncio.Task[AccessKey]":
        if self._renewal is None or self._renewal.done():
            self._next_try = time.monotonic() + _RETRY_SECONDS
            self._renewal = asyncio.create_task(self._obtain(secret, lender))
            # In the background a failure is dropped: the request that has to wait meets it again.
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._renewal

    async def _obtain(self, secret: Secret, lender: Lender) -> AccessKey:
        login = self.profile.sso
        key = (
            await sso.key_from(login, self.name, self._calls(secret, lender))
            if login
            else self.stored_key(secret)
        )
        self._key = await self.assume(key, self.profile.roles, secret, lender)
        return self._key

    def _calls(self, secret: Secret, lender: Lender) -> Calls:
        return Calls(lender.services, secret, lender.caller.who, self.region)


def is_current(secret: Secret, lender: Lender) -> bool:
    stored = lender.services.catalog.find(secret.name)
    return stored is not None and stored.memory is secret.memory


def sessions_of(secret: Secret) -> dict[str, Session]:
    """By profile, with the default one first."""
    if "sessions" not in secret.memory:
        found = profiles.read(secret.value)
        names = (profiles.default_name(found), *found)
        secret.memory["sessions"] = {name: Session(name, found[name]) for name in names}
    sessions: dict[str, Session] = secret.memory["sessions"]
    return sessions
