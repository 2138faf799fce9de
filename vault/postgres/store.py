"""A vault whose keys and slots another broker may change at any moment."""

import hmac
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, select

from vault import records, rotation, schema, slots
from vault.errors import Locked, SlotRemoved, VaultError, WrongKey
from vault.keys import Keys, read_keys, read_slots
from vault.postgres.database import Postgres
from vault.slots import PASSPHRASE, Opened, Slot, SlotKey
from vault.store import COUNTERS, PROOF_KINDS, Vault, now


@dataclass(frozen=True, repr=False)
class _Held:
    opened: Opened
    keys: Keys
    witness: bytes


class SharedVault(Vault):
    """It keeps its slot's key, with which each transaction finds the root key of its own snapshot."""

    def __init__(self, database: Postgres, witness: str) -> None:
        """`witness` names a secret document that never changes, by which the vault is known again."""
        super().__init__(database)
        self._witness = witness
        self._held: _Held | None = None
        self._swap = threading.Lock()

    @property
    def keys(self) -> Keys:
        if (held := self._held) is None:
            raise Locked
        return held.keys

    def counters(self) -> tuple[object, object]:
        """Raises once this broker's slot is gone."""
        with self.database.transaction() as connection:
            if self._held:
                self._keys_in(connection)
            secrets, documents = connection.execute(COUNTERS).one()
        return secrets, documents

    def unlock(self, key: SlotKey) -> None:
        self.require_current_format()
        super().unlock(key)

    def lock(self) -> None:
        with self._swap:
            self._held = None

    def prove(self, key: SlotKey) -> Opened:
        """An admin's key takes the place of a slot that was removed."""
        held = self._held
        try:
            return super().prove(key)
        except SlotRemoved:
            if key.kind not in PROOF_KINDS:
                raise
        self._move_to(key, held)
        return super().prove(key)

    def add_slot(self, key: SlotKey) -> Slot:
        added, held = super().add_slot(key), self._held
        if held and key.kind == held.opened.slot.kind == PASSPHRASE and added.admin == held.opened.slot.admin:
            self._move_to(key, held)  # It replaced the passphrase that opened this broker.
        return added

    def rotate(self, progress: Callable[[int, int], None]) -> int:
        with self.transaction(write=True) as (connection, old):
            count = rotation.move(connection, old, Keys.generate(old.number + 1, now()), progress)
        with suppress(VaultError):
            self.counters()  # Takes up the new keys, as every other broker does.
        return count

    def _use(self, connection: Connection, opened: Opened) -> None:
        self._held = self._read(connection, opened)

    def _read(self, connection: Connection, opened: Opened) -> _Held:
        keys = read_keys(connection, opened.root)
        witness = records.read_version(connection, keys, records.DOCUMENT, self._witness)
        return _Held(opened, keys, witness.value if witness else b"")

    def _keys_in(self, connection: Connection) -> Keys:
        if (held := self._held) is None:
            raise Locked
        slot = held.opened.slot
        wrapped = connection.scalar(select(schema.slots.c.wrapped_root).where(schema.slots.c.id == slot.id))
        if wrapped == slot.wrapped_root:
            return held.keys
        opened = slots.reopen(read_slots(connection), held.opened.identity)
        if opened is None:
            raise SlotRemoved
        return self._replace(held, connection, opened)

    def _move_to(self, key: SlotKey, held: _Held | None) -> None:
        with self.database.transaction() as connection:
            self._replace(held, connection, slots.open_slot(read_slots(connection), key))

    def _replace(self, held: _Held | None, connection: Connection, opened: Opened) -> Keys:
        if held is None:
            raise Locked
        new = self._read(connection, opened)
        # Else whoever can write the database could plant keys of their own, and be this broker's admin.
        if not hmac.compare_digest(new.witness, held.witness):
            raise WrongKey(f"{self.database.name} now holds another vault; restart the broker")
        with self._swap:
            if self._held is held:  # Else it was locked meanwhile, or another thread was first.
                self._held = new
        return new.keys
