"""A home that has joined a vault on PostgreSQL, and what of that vault belongs to this machine alone."""

import hmac
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import orjson

from broker.home import Home
from broker.storage import AUDIT_KEY, is_local
from vault.documents import Documents
from vault.errors import Damaged, Locked, NotFound, WrongKey
from vault.files import write_private
from vault.postgres.database import Postgres
from vault.postgres.log import PostgresLog
from vault.postgres.store import SharedVault
from vault.slots import MEMORY, Slot, SlotKey
from vault.store import Vault


@dataclass(frozen=True, repr=False)
class Joined:
    address: dict[str, str]
    key_paths: dict[str, str] = field(default_factory=dict)  # where this machine has a slot's key file, by id

    @classmethod
    def read(cls, home: Home) -> "Joined":
        try:
            stored = orjson.loads(Path(home.database).read_bytes().removeprefix(b"\xef\xbb\xbf"))
            joined = cls(*({**stored[part]} for part in ("address", "key_paths")))
            texts = (joined.address["host"], joined.address["dbname"], *joined.key_paths.values())
            if all(isinstance(text, str) for text in (*texts, *joined.address.values())):
                return joined
        except (ValueError, TypeError, KeyError):
            pass
        raise Damaged(f"{home.database} is damaged; remove it and run `fb init --database URL`")

    def write(self, home: Home) -> None:
        write_private(Path(home.database), orjson.dumps(asdict(self)), overwrite=True)

    def log(self, home: Home) -> PostgresLog:
        return PostgresLog(self.address, Path(home.database))


def host_key(vault: Vault) -> SlotKey:
    """What opens a machine's own documents. It comes from a key that lasts, so no rotation strands them."""
    return SlotKey(MEMORY, hmac.digest(Documents(vault).read(AUDIT_KEY), b"host documents", "sha256"))


def open_host_vault(home: Home, key: SlotKey) -> Vault:
    try:
        vault = Vault.open(Path(home.host_vault))
        vault.unlock(key)
    except (NotFound, WrongKey, Damaged):
        raise Damaged(
            f"{home.host_vault} is missing, damaged or another vault's; "
            "remove it and run `fb init --database URL`"
        ) from None
    return vault


class JoinedVault(SharedVault):
    def __init__(self, home: Home, joined: Joined) -> None:
        super().__init__(Postgres(joined.address, Path(home.database)), witness=AUDIT_KEY)
        self._home = home
        self._key_paths = joined.key_paths
        self._host: Vault | None = None

    def unlock(self, key: SlotKey) -> None:
        super().unlock(key)
        try:
            self._host = open_host_vault(self._home, host_key(self))
        except BaseException:
            self.lock()
            raise

    def lock(self) -> None:
        super().lock()
        host, self._host = self._host, None
        if host:
            host.database.close()

    def holder_of(self, document: str) -> Vault:
        if not is_local(document):
            return self
        if (host := self._host) is None:
            raise Locked
        return host

    def slots(self) -> list[Slot]:
        """With the paths that their key files have on this machine."""
        return [self._as_here(slot) for slot in super().slots()]

    def _as_here(self, slot: Slot) -> Slot:
        if slot.id not in self._key_paths:
            return slot
        parameters = {"path": self._key_paths[slot.id], "admin": slot.admin}
        return replace(slot, parameters=orjson.dumps(parameters).decode())
