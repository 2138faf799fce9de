"""The broker's own sealed state: settings, rules, its CA key.

A sealed index names the current version of each document. Without it, deleting a row would quietly
bring back older rules, or the defaults.
"""

from collections.abc import Callable

import orjson
from sqlalchemy import Connection

from vault import records
from vault.keys import Keys
from vault.records import DOCUMENT, INDEX, Record
from vault.store import Vault, now


class Documents:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def start(self) -> None:
        """Write the empty index of a new vault."""
        with self._vault.transaction(write=True) as (connection, keys):
            _write_index(connection, keys, {})

    def get(self, name: str) -> Record | None:
        with self._vault.holder_of(name).transaction() as (connection, keys):
            version = _read_index(connection, keys).get(name)
            return None if version is None else _require(connection, keys, name, version)

    def read(self, name: str, default: bytes | None = None) -> bytes:
        """The current content. `default` stands in only for a document that was never written."""
        record = self.get(name)
        if record is not None:
            return record.value
        if default is None:
            raise records.damaged(DOCUMENT, name, "it is missing")
        return default

    def history(self, name: str) -> list[Record]:
        with self._vault.holder_of(name).transaction() as (connection, keys):
            return records.read_versions(connection, keys, DOCUMENT, name)

    def put(self, name: str, value: bytes, *, keep_history: bool = False, label: str = "{}") -> Record:
        """Store the next version. `label` is JSON about it, authenticated but not secret."""
        with self._vault.holder_of(name).transaction(write=True) as (connection, keys):
            if not keep_history:
                records.remove(connection, DOCUMENT, name)
            return _add(connection, keys, name, value, label)

    def update(self, name: str, edit: Callable[[bytes], bytes], default: bytes) -> bytes:
        """Read, edit and write with no other writer in between. Returns the new content."""
        with self._vault.holder_of(name).transaction(write=True) as (connection, keys):
            version = _read_index(connection, keys).get(name)
            before = default if version is None else _require(connection, keys, name, version).value
            after = edit(before)
            if after != before:
                records.remove(connection, DOCUMENT, name)
                _add(connection, keys, name, after, "{}")
        return after

    def versions(self) -> dict[str, int]:
        with self._vault.transaction() as (connection, keys):
            return _read_index(connection, keys)


def _add(connection: Connection, keys: Keys, name: str, value: bytes, label: str) -> Record:
    index = _read_index(connection, keys)
    index[name] = index.get(name, 0) + 1
    record = Record(DOCUMENT, name, index[name], DOCUMENT, label, now(), value)
    records.add(connection, keys, record)
    _write_index(connection, keys, index)
    return record


def _require(connection: Connection, keys: Keys, name: str, version: int) -> Record:
    record = records.read_version(connection, keys, DOCUMENT, name, version)
    if record is None:
        raise records.damaged(DOCUMENT, name, f"version {version} was removed")
    return record


def _read_index(connection: Connection, keys: Keys) -> dict[str, int]:
    return dict(orjson.loads(_require(connection, keys, INDEX, 1).value))


def _write_index(connection: Connection, keys: Keys, index: dict[str, int]) -> None:
    records.remove(connection, DOCUMENT, INDEX)
    records.add(connection, keys, Record(DOCUMENT, INDEX, 1, DOCUMENT, "{}", now(), orjson.dumps(index)))
