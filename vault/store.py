"""A vault's database together with its keys, while they are in memory."""

import hmac
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection, select

from vault import records, rotation, slots
from vault.database import KEYS_PRAGMAS, Database
from vault.errors import BadInput, Locked, NotFound, WrongKey
from vault.keys import Keys, read_keys, read_slots, write_keys, write_slots
from vault.limits import MAX_PASSPHRASES
from vault.slots import FIRST_ADMIN, KEY_FILE, PASSPHRASE, Opened, Slot, SlotKey
from vault.sql import SqlDatabase

# Anything that runs as the user can ask the keyring, so its key proves nothing.
PROOF_KINDS = (PASSPHRASE, KEY_FILE)
COUNTERS = select(
    records.nonce_of(records.STAMP, records.SECRET), records.nonce_of(records.DOCUMENT, records.INDEX)
)


def now() -> int:
    return int(time.time())


class Vault:
    """Safe to share between threads: one operation runs at a time."""

    def __init__(self, database: SqlDatabase) -> None:
        self.database = database
        self.is_shared = database.is_shared
        self._keys: Keys | None = None
        self._turn: AbstractContextManager[object] = nullcontext() if self.is_shared else threading.RLock()

    @staticmethod
    def create(path: Path | None, slot_keys: Sequence[SlotKey]) -> "Vault":
        """Without a path, the vault is in memory."""
        keys = Keys.generate(1, now())
        first_slots = [slots.new_slot(key, keys.root, now()) for key in slot_keys]
        vault = Vault(Database(path, KEYS_PRAGMAS))
        vault.database.migrate()
        with vault.database.transaction(write=True) as connection:
            write_slots(connection, first_slots)
            write_keys(connection, keys)
        vault._keys = keys
        return vault

    @staticmethod
    def open(path: Path) -> "Vault":
        if not path.exists():
            raise NotFound(f"there is no vault in {path.parent}; run `fb init`")
        vault = Vault(Database(path, KEYS_PRAGMAS))
        vault.require_current_format()
        return vault

    def require_current_format(self) -> None:
        if self.database.revision() is None:
            raise self.database.damaged("it holds no vault")
        self.database.migrate()

    @property
    def keys(self) -> Keys:
        if self._keys is None:
            raise Locked
        return self._keys

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[tuple[Connection, Keys]]:
        with self._turn, self.database.transaction(write=write) as connection:
            yield connection, self._keys_in(connection)

    def _keys_in(self, connection: Connection) -> Keys:
        return self.keys

    def holder_of(self, document: str) -> "Vault":
        """The vault that keeps this document."""
        return self

    def counters(self) -> tuple[object, object]:
        """Two values that change with each commit of a secret, and of a document. Waits for no turn."""
        with self.database.transaction() as connection:
            secrets, documents = connection.execute(COUNTERS).one()
        return secrets, documents

    def unlock(self, key: SlotKey) -> None:
        with self._turn, self.database.transaction() as connection:
            self._use(connection, slots.open_slot(read_slots(connection), key))

    def _use(self, connection: Connection, opened: Opened) -> None:
        self._keys = read_keys(connection, opened.root)

    def lock(self) -> None:
        with self._turn:
            self._keys = None

    def prove(self, key: SlotKey) -> Opened:
        """Raise unless `key` is an admin's, and opens the very root key that is in use."""
        if key.kind not in PROOF_KINDS:
            raise WrongKey("only a passphrase or a key file proves the admin")
        with self.transaction() as (connection, keys):
            opened = slots.open_slot(read_slots(connection), key)
        if not hmac.compare_digest(opened.root, keys.root):
            raise WrongKey(f"that {key.kind} belongs to another vault")
        return opened

    def slots(self) -> list[Slot]:
        with self._turn, self.database.transaction() as connection:
            return read_slots(connection)

    def add_slot(self, key: SlotKey) -> Slot:
        """A new passphrase replaces its admin's old one, and a key that has moved its earlier slot."""
        with self.transaction(write=True) as (connection, keys):
            found = read_slots(connection)
            replaced = [slot for slot in found if slots.opens(key, slot)]
            admin = key.admin or (replaced[0].admin if replaced else FIRST_ADMIN)
            if any(slot.admin != admin for slot in replaced):
                raise BadInput(f"another admin has that {key.kind}; choose a different one")
            if key.kind == PASSPHRASE:
                replaced = [slot for slot in found if (slot.kind, slot.admin) == (PASSPHRASE, admin)]
                if sum(slot.kind == PASSPHRASE for slot in found) - len(replaced) >= MAX_PASSPHRASES:
                    raise BadInput(f"a vault has at most {MAX_PASSPHRASES} passphrases; use a key file")
            added = slots.new_slot(replace(key, admin=admin), keys.root, now())
            write_slots(connection, [*(slot for slot in found if slot not in replaced), added])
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
