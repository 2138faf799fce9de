"""A loan on a device. The secret stays with the team broker, which gets each request with the loan's pass."""

import os
import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, NoReturn, cast

from broker.binding import Secret
from broker.channel import Accepted
from broker.credentials.kinds import kind_named
from broker.credentials.loan import Lender, Loan, Use
from broker.errors import Refusal
from broker.hosts import Origin
from broker.leases import Lease
from broker.proxy.messages import Request
from broker.proxy.stream import Incoming
from broker.proxy.tunnel import splice
from broker.team.protocol import PASS_SECONDS, PASSES, Lent

if TYPE_CHECKING:
    from broker.team.link import Link

_LENT, _RENEW_AT = "lent", "renew_at"


class RelayedLoan(Loan):
    kind = "relayed"
    is_relayed = True

    def __init__(self, secret: Secret, lender: Lender, placeholders: dict[str, str] | None = None) -> None:
        super().__init__(secret, lender, placeholders)
        self.lent = Lent.model_validate_json(self.placeholders[_LENT])

    @classmethod
    def _not_here(cls, *_arguments: object, **_named: object) -> NoReturn:
        raise Refusal("secrets are stored on the team broker, by one of its admins")

    default_binding = from_input = check = new_placeholders = _not_here

    @staticmethod
    def kept(lent: Lent) -> dict[str, str]:
        """All of it goes with the placeholders, which are what outlives a restart."""
        return lent.placeholders | {
            _LENT: lent.model_dump_json(),
            _RENEW_AT: str(time.time() + PASS_SECONDS / 2),
        }

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        publish = self.lender.services.bundles.publish
        here = {
            path: publish(text.encode(), os.path.splitext(path)[1]) for path, text in self.lent.files.items()
        }
        return {name: value and here.get(value, value) for name, value in self.lent.environment.items()}

    def git_settings(self) -> list[tuple[str, str]]:
        return self.lent.git_settings

    def covers(self, origin: Origin) -> bool:
        return kind_named(self.secret.kind).reaches(self.secret.binding, origin)

    def stand_ins(self) -> dict[bytes, bytes]:
        return {}  # The team broker scrubs. Nothing here knows the value.

    async def claim(self, incoming: Incoming) -> Use | None:
        return Use(partial(_add_pass, incoming.request, await self.current_pass()), {})

    async def serve(self, channel: Accepted, lease: Lease) -> None:
        with lease.serving(channel, self):
            team = await self._link.membership.hand_over(await self.current_pass())
            await splice(channel, team)

    @property
    def _link(self) -> "Link":
        return cast("Link", self.lender.services.link)

    async def current_pass(self) -> bytes:
        """Renewing it is the lease's heartbeat."""
        if time.time() > float(self.placeholders[_RENEW_AT]):
            self.lent = await self._link.renew(self)
            self.placeholders = self.kept(self.lent)
        return self.lent.loan_pass.encode()


def _add_pass(request: Request, loan_pass: bytes) -> None:
    request.set_header(PASSES, b" ".join(filter(None, (request.fields.get(PASSES), loan_pass))))
