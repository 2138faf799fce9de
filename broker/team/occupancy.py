"""Sharing a replica's connections, so that no stranger and no one device can take them all. No I/O."""

import ipaddress
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Occupancy(Generic[T]):
    """Connections by whose they are, oldest first."""

    def __init__(self) -> None:
        self._owners: dict[T, str] = {}
        self.by_owner: dict[str, dict[T, None]] = {}

    def __len__(self) -> int:
        return len(self._owners)

    def count(self, owner: str) -> int:
        return len(self.by_owner.get(owner, ()))

    def add(self, connection: T, owner: str) -> None:
        if self._owners.get(connection) != owner:
            self.discard(connection)
            self._owners[connection] = owner
            self.by_owner.setdefault(owner, {})[connection] = None

    def discard(self, connection: T) -> None:
        if (owner := self._owners.pop(connection, None)) is not None:
            del self.by_owner[owner][connection]
            if not self.by_owner[owner]:
                del self.by_owner[owner]

    def evict(self) -> T:
        """The oldest of whoever has the most."""
        self.discard(oldest := next(iter(max(self.by_owner.values(), key=len))))
        return oldest


def origin_of(address: str) -> str:
    """One IPv6 machine has a whole /64 to choose from."""
    return (
        str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
        if ":" in address
        else address
    )
