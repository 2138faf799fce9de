"""A secret's expiry and its rate limit. Each broker counts by itself, in memory."""

import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from broker.binding import Secret, parse_rate
from broker.credentials.loan import Loan, Use
from broker.errors import Refusal
from broker.proxy.stream import Incoming


class TooFast(Refusal):
    def __init__(self, secret: Secret, seconds: int) -> None:
        super().__init__(
            f"{secret.name} is limited to {secret.binding.rate}; try again in {seconds} s\n"
            f"To raise the limit, a person can run: fb secret bind {secret.name} --rate-limit COUNT/PERIOD"
        )
        self.seconds = seconds


def has_expired(secret: Secret) -> bool:
    return secret.binding.expires is not None and time.time() >= secret.binding.expires


def unexpired(secret: Secret) -> Secret:
    if has_expired(secret):
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(secret.binding.expires))
        raise Refusal(
            f"{secret.name} expired on {when}; a person can run `fb secret bind {secret.name} --expires WHEN`"
        )
    return secret


def spend(secret: Secret) -> None:
    """Count one use, by any lease. Raises Refusal if the limits leave none."""
    if rate := unexpired(secret).binding.rate:
        uses = secret.memory.setdefault("uses", deque())
        if wait := seconds_until_free(uses, *parse_rate(rate), time.monotonic()):
            raise TooFast(secret, wait)


def seconds_until_free(uses: deque[float], count: int, period: int, now: float) -> int:
    """0 if there is room, which is then taken. No stretch of `period` seconds has more than `count` uses."""
    while uses and uses[0] <= now - period:
        uses.popleft()
    if len(uses) >= count:
        return max(1, math.ceil(uses[0] + period - now))
    uses.append(now)
    return 0


class Limited:
    """Stands in a route for a loan that has limits, so that the others pay nothing for them."""

    def __init__(self, loan: Loan) -> None:
        self.secret = loan.secret
        self._loan = loan

    async def claim(self, incoming: Incoming) -> Use | None:
        use = await self._loan.claim(incoming)
        return use and replace(use, fetch=partial(self._fetch, use))

    async def _fetch(self, use: Use) -> Mapping[bytes, bytes]:
        """After the rules and any wait for a person, so a refused request is not counted."""
        spend(self.secret)
        return await use.fetch() if use.fetch else {}


def with_limits(loan: Loan) -> Loan | Limited:
    binding = loan.secret.binding
    return Limited(loan) if (binding.expires or binding.rate) and not loan.is_relayed else loan
