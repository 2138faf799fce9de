"""What every kind of secret provides."""

import secrets
import string
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from broker.binding import Binding, Secret, with_default_port
from broker.channel import Accepted
from broker.errors import Refusal
from broker.hosts import Origin
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.proxy.stream import Incoming

if TYPE_CHECKING:
    from broker.leases import Lease
    from broker.services import Services

# A loan's variables and git settings may be computed on a team broker, so they hold these in place of the
# lease's own addresses. `child_environment` fills them in.
PROXY_PORT = "<fb proxy port>"
AGENT_SOCKET = "<fb agent socket>"
_ALPHANUMERIC = string.ascii_letters + string.digits


@dataclass(slots=True)
class Use:
    """A request that asks for a secret. The value enters it only when `apply` is called."""

    apply: Callable[[], None]
    facts: Mapping[str, str]  # for the audit record
    actions: Sequence[Action] = ()  # what it does in its own protocol's terms, to be decided as well
    word_refusal: Callable[[str], Refusal] | None = None  # in that protocol's error format
    # Called before `apply`, for a value that has to be fetched. Returns its stand-ins.
    fetch: Callable[[], Awaitable[Mapping[bytes, bytes]]] | None = None
    rewrite: Callable[[bytes], bytes] | None = None  # for the whole body of a successful response


class Lender(NamedTuple):
    """What a loan may need of the broker: its audit log, its gate and its upstream settings."""

    services: "Services"
    caller: Caller


class Loan(ABC):
    """One secret, lent to one lease."""

    kind: ClassVar[str]
    is_relayed: ClassVar[bool] = False  # A team broker holds the secret.
    # The binding's fields that apply to this kind, besides those that apply to all.
    settings: ClassVar[frozenset[str]] = frozenset(
        {"header", "query", "also_in", "access", "pins", "inject_as"}
    )
    default_port: ClassVar[int | None] = None  # of its hosts, if they do not speak HTTP
    is_dialled_by_client: ClassVar[bool] = False  # The child connects to the bound hosts itself.

    def __init__(self, secret: Secret, lender: Lender, placeholders: dict[str, str] | None = None) -> None:
        self.secret = secret
        self.lender = lender
        self.placeholders = placeholders or self.new_placeholders()

    def renewed(self, secret: Secret) -> Self:
        """The same loan, of the secret's new version or binding."""
        return type(self)(secret, self.lender, self.placeholders)

    def check_command(self, command: Sequence[str]) -> None:  # noqa: B027
        """Raise Refusal for a command that would seem to work with a placeholder, and would not."""

    @classmethod
    @abstractmethod
    def default_binding(cls, name: str) -> Binding: ...

    @classmethod
    @abstractmethod
    def from_input(cls, typed: bytes) -> bytes:
        """The value to store, from what a person typed or piped in."""

    @classmethod
    def tidied(cls, value: bytes, binding: Binding) -> bytes:
        """The value from `from_input`, without what cannot be part of one that has this binding."""
        return value

    @classmethod
    def changed(cls, binding: Binding, changes: Mapping[str, Any]) -> Binding:
        if cls.default_port and changes.get("hosts"):
            hosts = [with_default_port(host.strip(), cls.default_port) for host in changes["hosts"]]
            changes = {**changes, "hosts": hosts}
        return binding.changed(dict(changes))

    @classmethod
    def completed(cls, binding: Binding, value: bytes) -> Binding:
        """The binding, with the public facts that follow from the value."""
        return binding

    @classmethod
    @abstractmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        """Raise if this value could not be used with this binding."""

    @classmethod
    def is_brokered(cls, binding: Binding) -> bool:
        """If not, it can only be injected."""
        return True

    @abstractmethod
    def new_placeholders(self) -> dict[str, str]: ...

    @abstractmethod
    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        """The child's variables. None removes one."""

    def git_settings(self) -> list[tuple[str, str]]:
        return []

    @classmethod
    def reaches(cls, binding: Binding, origin: Origin) -> bool:
        """Whether HTTP requests to `origin` may carry a secret of this kind that has this binding."""
        return binding.covers(origin)

    def covers(self, origin: Origin) -> bool:
        return self.reaches(self.secret.binding, origin)

    @abstractmethod
    def stand_ins(self) -> dict[bytes, bytes]:
        """Each string that must not come back, with what to show instead."""

    @abstractmethod
    async def claim(self, incoming: Incoming) -> Use | None:
        """None, unless the placeholder stands in the very place that the binding declares."""

    async def serve(self, channel: Accepted, lease: "Lease") -> None:
        """Take over a connection that does not speak HTTP, from the front that found this loan for it."""
        raise Refusal(f"{self.secret.name} travels only in HTTP requests")


def random_text(length: int, alphabet: str = _ALPHANUMERIC) -> str:
    # One read of the system's generator. The bias costs under a hundredth of a bit for each character.
    return "".join(alphabet[byte % len(alphabet)] for byte in secrets.token_bytes(length))
