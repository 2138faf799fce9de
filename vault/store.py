"""A vault's database together with its keys, while they are in memory."""

import hmac
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, select

from vault import records, rotation, slots
from vault.database import KEYS_PRAGMAS, Database
from vault.errors import BadInput, Locked, NotFound, WrongKey
from vault.keys import Keys, read_keys, read_slots, write_keys, write_slots
from vault.slots import KEY_FILE, PASSPHRASE, Slot, SlotKey

# Anything that runs as the user can ask the keyring, so its key proves nothing.
PROOF_KINDS = (PASSPHRASE, KEY_FILE)
_COUNTERS = select(
    records.nonce_of(records.STAMP, records.SECRET), records.nonce_of(records.DOCUMENT, records.INDEX)
)


def now() -> int:
    return int(time.time())


class Vault:
    """Safe to share between threads: one operation runs at a time."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.is_shared = False  # whether other brokers write to it too
        self._keys: Keys | None = None
        self._turn = threading.RLock()

    @classmethod
    def create(cls, path: Path | None, slot_keys: Sequence[SlotKey]) -> "Vault":
        """Without a path, the vault is in memory."""
        keys = Keys.generate(1, now())
        first_slots = [slots.new_slot(key, keys.root, now()) for key in slot_keys]
        vault = cls(Database(path, KEYS_PRAGMAS))
        vault.database.migrate()
        with vault.database.transaction(write=True) as connection:
            write_slots(connection, first_slots)
            write_keys(connection, keys)
        vault._keys = keys
        return vault

    @classmethod
    def open(cls, path: Path) -> "Vault":
        if not path.exists():
            raise NotFound(f"there is no vault in {path.parent}; run `fb init`")
        database = Database(path, KEYS_PRAGMAS)
        if database.revision() is None:
            raise database.damaged("it holds no vault")
        database.migrate()
        return cls(database)

    @property
    def keys(self) -> Keys:
        if self._keys is None:
            raise Locked
        return self._keys

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[tuple[Connection, Keys]]:
        with self._turn, self.database.transaction(write=write) as connection:
            yield connection, self.keys

    def counters(self) -> tuple[object, object]:
        """Two values that change with each commit of a secret, and of a document. Waits for no turn."""
        with self.database.transaction() as connection:
            secrets, documents = connection.execute(_COUNTERS).one()
        return secrets, documents

    def unlock(self, key: SlotKey) -> None:
        with self._turn, self.database.transaction() as connection:
            self._keys = read_keys(connection, slots.open_root(read_slots(connection), key))

    def lock(self) -> None:
        with self._turn:
            self._keys = None

    def prove(self, key: SlotKey) -> None:
        """Raise unless `key` is an admin's, and opens the very root key that is in use."""
        if key.kind not in PROOF_KINDS:
            raise WrongKey("only a passphrase or a key file proves the admin")
        with self.transaction() as (connection, keys):
            if not hmac.compare_digest(slots.open_root(read_slots(connection), key), keys.root):
                raise WrongKey(f"that {key.kind} belongs to another vault")

    def slots(self) -> list[Slot]:
        with self._turn, self.database.transaction() as connection:
            return read_slots(connection)

    def add_slot(self, key: SlotKey) -> Slot:
        """A new passphrase replaces the old one, and a key that has moved replaces its earlier slot."""
        with self.transaction(write=True) as (connection, keys):
            added = slots.new_slot(key, keys.root, now())
            kept = [slot for slot in read_slots(connection) if not slots.supersedes(key, slot)]
            write_slots(connection, [*kept, added])
        return added

    def remove_slot(self, slot_id: str) -> Slot:
        with self.transaction(write=True) as (connection, keys):
            kept = {slot.id: slot for slot in read_slots(connection)}
            removed = kept.pop(slot_id, None)
            if removed is None:
                raise NotFound(f"there is no key slot {slot_id}; `fb key slots` lists them")
            if not any(one.kind in PROOF_KINDS and slots.is_vouched(one, keys.root) for one in kept.values()):
                raise BadInput("that is the last slot that proves the admin; add another first")
            write_slots(connection, list(kept.values()))
        return removed

    def rotate(self, progress: Callable[[int, int], None]) -> int:
        """Replace the root and data keys in one transaction. Returns how many records were resealed."""
        with self._turn:
            with self.transaction(write=True) as (connection, old):
                new = Keys.generate(old.number + 1, now())
                count = rotation.move(connection, old, new, progress)
            self._keys = new
        return count
