"""Credentials that agents have asked a person for."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from broker.errors import BrokerError, Refusal

_LIFETIME_SECONDS = 24 * 3600
_MAX_PER_ASKER = 10
_MAX_IN_ALL = 200


@dataclass(eq=False)
class SecretRequest:
    name: str
    why: str
    hosts: tuple[str, ...]  # the agent's suggestion, which binds nothing
    thread: str | None
    cwd: str
    id: str = field(default_factory=lambda: secrets.token_hex(3))
    asked: float = field(default_factory=time.time)
    granted: bool = False
    answered: asyncio.Event = field(default_factory=asyncio.Event)

    def describe(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("id", "name", "why", "hosts", "thread", "cwd", "asked")
        }


class SecretRequests:
    def __init__(self) -> None:
        self._waiting: list[SecretRequest] = []

    def pending(self) -> list[SecretRequest]:
        self._waiting = [one for one in self._waiting if time.time() - one.asked < _LIFETIME_SECONDS]
        return self._waiting

    def get(self, request_id: str) -> SecretRequest:
        for request in self.pending():
            if request.id == request_id:
                return request
        raise BrokerError(f"no request {request_id} is waiting; `fb secret requests` lists those that are")

    def add(self, new: SecretRequest) -> SecretRequest:
        """A repeated request joins the first, unchanged, so that a person answers what they were shown."""
        own = [one for one in self.pending() if one.thread == new.thread]
        if earlier := next((one for one in own if one.name == new.name), None):
            return earlier
        if len(own) >= _MAX_PER_ASKER or len(self._waiting) >= _MAX_IN_ALL:
            raise Refusal("too many requests are waiting already; a person can run `fb secret requests`")
        self._waiting.append(new)
        return new

    def answer(self, request: SecretRequest, granted: bool) -> None:
        self._waiting = [one for one in self._waiting if one is not request]
        request.granted = granted
        request.answered.set()
