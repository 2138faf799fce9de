"""What the kinds share that take no HTTP: a front finds the loan, and the loan serves the connection."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from broker.binding import Binding
from broker.channel import Channel
from broker.credentials import limits
from broker.credentials.loan import Loan, Use
from broker.errors import BrokerError
from broker.hosts import Origin
from broker.log import explain
from broker.policy.actions import Action
from broker.proxy.stream import Incoming

if TYPE_CHECKING:
    from broker.leases import Lease


class ServedLoan(Loan):
    @classmethod
    def reaches(cls, binding: Binding, origin: Origin) -> bool:
        return False

    async def claim(self, incoming: Incoming) -> Use | None:
        return None

    def new_record(self, lease: "Lease", method: str) -> dict[str, Any]:
        return {**lease.caller.who, "secrets": [self.secret.name], "method": method, "host": "", "path": ""}

    async def permit(self, lease: "Lease", actions: Sequence[Action], record: Mapping[str, Any]) -> int:
        """The rules, the limits, and the record before the use. Returns the record's number."""
        services = self.lender.services
        await services.gate.permit(lease.caller, [services.gate.decide(lease.caller, one) for one in actions])
        limits.spend(self.secret)
        return await services.audit.write("request", {**record, "decision": "allow"})

    @contextmanager
    def recording_denial(self, record: Mapping[str, Any]) -> Iterator[None]:
        """Any error in a check denies."""
        try:
            yield
        except Exception as unexpected:
            error: BrokerError = explain(unexpected)
            self.lender.services.audit.note("request", {**record, "decision": "deny", "reason": str(error)})
            raise error from None


async def read_exactly(channel: Channel, size: int) -> bytes:
    """What comes after them stays in the channel."""
    data = bytearray()
    while len(data) < size:
        if not (piece := await channel.read()):
            raise ConnectionResetError
        data += piece
    if len(data) > size:
        channel.unread(bytes(data[size:]))
    return bytes(data[:size])
