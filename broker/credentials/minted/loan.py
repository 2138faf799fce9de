"""A token that is minted when a request needs it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping

from broker.binding import VARIABLE, Binding, Secret
from broker.credentials.loan import Use
from broker.credentials.minted.supply import Supply
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError
from broker.policy.actions import Action
from broker.scrub.scrubber import MIN_VALUE_BYTES

_NOTHING_YET = b"fb-no-token-minted-yet"  # A mask cannot be empty.


class MintedLoan(TokenLoan):
    @classmethod
    @abstractmethod
    def new_supply(cls, secret: Secret) -> Supply: ...

    def stored_credentials(self) -> list[str]:
        """Those that are sent to get a token, and so could come back."""
        return []

    @classmethod
    def supply_of(cls, secret: Secret) -> Supply:
        if "supply" not in secret.memory:
            secret.memory["supply"] = cls.new_supply(secret)
        supply: Supply = secret.memory["supply"]
        return supply

    @classmethod
    def tidied(cls, value: bytes, binding: Binding) -> bytes:
        return value

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        if not VARIABLE.fullmatch(binding.variable or name):
            raise BrokerError(f"{name!r} cannot be a variable's name; use letters, digits and _")
        if not binding.hosts:
            raise BrokerError("name the API that its tokens are for, with --host HOST")

    def stand_ins(self) -> dict[bytes, bytes]:
        hidden = (*self.stored_credentials(), *self.supply_of(self.secret).seen)
        shown = {one.encode(): self._placeholder for one in hidden if len(one) >= MIN_VALUE_BYTES}
        return shown or {_NOTHING_YET: _NOTHING_YET}

    def _use(self, put: Callable[[bytes], None], actions: list[Action]) -> Use:
        token = b""

        async def fetch() -> Mapping[bytes, bytes]:
            nonlocal token
            services, caller = self.lender
            token = (await self.supply_of(self.secret).token(services, caller.who)).encode()
            return self.stand_ins() | {token: self._placeholder}

        return Use(lambda: put(token), {}, actions, fetch=fetch)
