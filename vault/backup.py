"""One encrypted file that holds a whole vault, names and bindings included."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import MetaData, insert, select

from vault import schema, sealing, slots
from vault.database import KEYS_PRAGMAS, Database
from vault.errors import BadInput, Damaged
from vault.slots import Slot, SlotKey
from vault.sql import require_known
from vault.store import PROOF_KINDS, Vault

_MAGIC = b"fb-backup-1\n"
_DIGEST_BYTES = 32


def export(vault: Vault) -> bytes:
    with vault.transaction() as (connection, keys):
        tables = {
            str(table.name): [_encode(dict(row)) for row in connection.execute(select(table)).mappings()]
            for table in schema.VAULT_TABLES
        }
    # Slots that the broker opens by itself point at this machine, and stay out of the clear header.
    openers = [row for row in tables["slots"] if row["kind"] in PROOF_KINDS]
    header = orjson.dumps({"revision": schema.REVISION, "slots": openers})
    body = sealing.seal(keys.root, orjson.dumps(tables), ("backup", header.decode()))
    content = _MAGIC + header + b"\n" + body
    # Only so that damage is not reported as a wrong passphrase. The seal is what authenticates.
    return content + hashlib.sha256(content).digest()


class Backup:
    def __init__(self, file: bytes) -> None:
        if not file.startswith(_MAGIC):
            newer = file.startswith(b"fb-backup-")
            raise BadInput(
                "a newer fb wrote that backup; upgrade fb" if newer else "that is not an fb backup"
            )
        content, digest = file[:-_DIGEST_BYTES], file[-_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != digest:
            raise Damaged("that backup is damaged or cut short")
        self._header, _, self._body = content[len(_MAGIC) :].partition(b"\n")
        try:
            header = orjson.loads(self._header)
            self._revision = header["revision"]
            require_known(self._revision, "that backup", "use another")
            self._slots = [Slot(**_decode(row)) for row in header["slots"]]
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Damaged("that backup's header is damaged") from None

    def restore(self, key: SlotKey, path: Path) -> None:
        """Write the vault into the empty file `path`, in the format that it was saved in."""
        root = slots.open_root(self._slots, key)
        try:
            tables = orjson.loads(sealing.unseal(root, self._body, ("backup", self._header.decode())))
        except sealing.Unauthentic:
            raise Damaged("that backup was altered") from None
        database = Database(path, KEYS_PRAGMAS)
        database.migrate(self._revision)
        with database.transaction(write=True) as connection:
            saved_schema = MetaData()
            saved_schema.reflect(connection)
            for name, rows in tables.items():
                if rows:
                    connection.execute(insert(saved_schema.tables[name]), [_decode(row) for row in rows])
        database.close()


def _encode(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        str(column): {"base64": base64.b64encode(cell).decode()} if isinstance(cell, bytes) else cell
        for column, cell in row.items()
    }


def _decode(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        column: base64.b64decode(cell["base64"]) if isinstance(cell, dict) else cell
        for column, cell in row.items()
    }
