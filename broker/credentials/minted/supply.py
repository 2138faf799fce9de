"""The token that a secret stands for right now. All leases and all brokers of a vault share it."""

import asyncio
import hashlib
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from broker import storage
from broker.binding import Secret, state_document
from broker.credentials.minted.calls import Calls
from broker.errors import BrokerError
from broker.log import explain
from vault.documents import Documents
from vault.secrets import Secrets

if TYPE_CHECKING:
    from broker.services import Services

_AHEAD_SECONDS = 300  # From here on it is renewed in the background.
_LAST_SECONDS = 30  # From here on requests wait for that.
_PAUSE_SECONDS = 5  # after a failure, so that a client in a loop cannot get the credential blocked
_TOKEN = re.compile(r"[!-~]{6,16384}")


class Minted(NamedTuple):
    token: object  # as the server sent it
    seconds: float
    refresh_token: str = ""


@dataclass(frozen=True, repr=False)
class State:
    """What is sealed in the vault."""

    terms: str = ""  # a digest of the value and settings that the token was minted under
    token: str = ""
    renew_at: float = 0
    good_until: float = 0
    lineage: str = ""  # a digest of the stored refresh token, which the newest one descends from
    refresh_token: str = ""


# It is given the newest refresh token, if any.
Mint = Callable[[Calls, str], Awaitable[Minted]]


class Supply:
    def __init__(self, secret: Secret, mint: Mint, terms: object, refresh_token: str) -> None:
        self._secret = secret
        self._mint = mint
        self._terms = _digest(secret.value + orjson.dumps(terms))
        self._first_refresh_token = refresh_token
        self._state = State()
        self._unsaved: State | None = None
        self._renewal: asyncio.Task[str] | None = None
        self._next_try = 0.0
        self.seen: deque[str] = deque(maxlen=8)  # the latest tokens, which a host may still repeat
        self.has_rotated = False  # whether the last renewal brought a new refresh token

    async def token(self, services: "Services", who: Mapping[str, Any]) -> str:
        state, now = self._state, time.time()
        if now >= state.renew_at:
            if self._renewal is None or (self._renewal.done() and time.monotonic() >= self._next_try):
                self._start(services, who, at_once=False)
            if self._renewal and now >= state.good_until:
                # A client that leaves must not cut off a renewal: its refresh token is spent already.
                return await asyncio.shield(self._renewal)
        return state.token

    async def renew_now(self, services: "Services", who: Mapping[str, Any]) -> None:
        await asyncio.shield(self._start(services, who, at_once=True))

    def _start(self, services: "Services", who: Mapping[str, Any], at_once: bool) -> "asyncio.Task[str]":
        self._renewal = asyncio.create_task(self._renew(services, who, at_once))
        self._renewal.add_done_callback(self._renewed)
        return self._renewal

    def _renewed(self, renewal: "asyncio.Task[str]") -> None:
        failed = renewal.cancelled() or renewal.exception()
        self._next_try = time.monotonic() + _PAUSE_SECONDS if failed else 0

    async def _renew(self, services: "Services", who: Mapping[str, Any], at_once: bool) -> str:
        async with storage.exclusively(services.vault, state_document(self._secret.name)):
            state = await asyncio.to_thread(self._read, services)
            if self._unsaved:
                state = await self._save(services, self._unsaved)
            if at_once or state.terms != self._terms or time.time() >= state.renew_at:
                state = await self._save(services, await self._minted(services, who, state))
        if not state.token:
            raise BrokerError(f"the answer for {self._secret.name} holds no token that a header could carry")
        self._state = state
        if state.token not in self.seen:
            self.seen.append(state.token)
            self.seen.extend(filter(None, [state.refresh_token]))
            for lease in services.leases:
                lease.forget_routes()  # Their masks are out of date.
        return state.token

    def _read(self, services: "Services") -> State:
        secret, vault = self._secret, services.vault
        newest = Secret.from_record(Secrets(vault).history(secret.name)[-1])
        # A broker that is behind would write over what belongs to the newer version.
        if newest.value != secret.value or not newest.binding.means_the_same(secret.binding):
            raise BrokerError(f"{secret.name} was changed just now; try again")
        return State(**orjson.loads(Documents(vault).read(state_document(secret.name), b"") or b"{}"))

    async def _minted(self, services: "Services", who: Mapping[str, Any], old: State) -> State:
        lineage, asked_at = _digest(self._first_refresh_token.encode()), time.time()
        refresh_token = old.refresh_token if old.lineage == lineage else self._first_refresh_token
        token, seconds, rotated = await self._mint(Calls(services, self._secret, who), refresh_token)
        self.has_rotated = rotated not in ("", refresh_token)
        state = State(lineage=lineage, refresh_token=rotated or refresh_token)
        if not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            return state  # Its refresh token is kept all the same.
        return replace(
            state,
            terms=self._terms,
            token=token,
            renew_at=asked_at + seconds - min(_AHEAD_SECONDS, seconds / 2),
            good_until=asked_at + seconds - min(_LAST_SECONDS, seconds / 10),
        )

    async def _save(self, services: "Services", state: State) -> State:
        """Nothing of it is used before this has worked. Until then it is the only copy of a refresh token."""
        self._unsaved, name = state, self._secret.name
        try:
            await asyncio.to_thread(Documents(services.vault).put, state_document(name), orjson.dumps(state))
        except Exception as error:
            raise BrokerError(f"the new token of {name} cannot be stored: {explain(error)}") from None
        self._unsaved = None
        return state


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
