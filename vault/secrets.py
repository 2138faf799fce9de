"""Named secrets and their versions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from vault import records
from vault.errors import BadInput, Damaged, NotFound
from vault.keys import Keys
from vault.limits import MAX_VALUE_BYTES
from vault.records import NEWEST, SECRET, Record
from vault.store import Vault, now


def unknown(name: str) -> NotFound:
    return NotFound(f"there is no secret named {name}; `fb secret list` shows the names")


@contextmanager
def changing_secrets(vault: Vault) -> Iterator[tuple[Connection, Keys]]:
    with vault.transaction(write=True) as (connection, keys):
        yield connection, keys
        records.stamp(connection, keys)


class Secrets:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def current(self) -> dict[str, Record | Damaged]:
        """The newest version of each. A damaged one does not hide the rest, nor expose an older one."""
        found: dict[str, Record | Damaged] = {}
        with self._vault.transaction() as (connection, keys):
            rows = {str(row[1]): row for row in records.newest_rows(connection, SECRET)}
            marks = {str(row[1]): row for row in records.newest_rows(connection, NEWEST)}
            for name in sorted(rows | marks):
                try:
                    found[name] = open_newest(keys, name, rows.get(name), marks.get(name))
                except Damaged as damage:
                    found[name] = damage
        return found

    def history(self, name: str) -> list[Record]:
        with self._vault.transaction() as (connection, keys):
            return _versions(connection, keys, name)

    def put(self, name: str, kind: str, binding: str, value: bytes) -> Record:
        """Add a version, and give every older one the same binding."""
        if not value:
            raise BadInput("the value is empty")
        if len(value) > MAX_VALUE_BYTES:
            raise BadInput(f"the value is larger than the limit of {MAX_VALUE_BYTES >> 20} MiB")
        with changing_secrets(self._vault) as (connection, keys):
            newest = records.read_version(connection, keys, SECRET, name)
            if newest and newest.kind != kind:
                raise BadInput(f"{name} is of kind {newest.kind}; remove it first to store another kind")
            if newest and newest.binding != binding:
                rebind(connection, keys, name, binding)
            record = Record(SECRET, name, newest.version + 1 if newest else 1, kind, binding, now(), value)
            records.add(connection, keys, record)
            records.remove(connection, NEWEST, name)
            records.add(connection, keys, replace(record, space=NEWEST, binding="{}", value=b""))
        return record

    def bind(self, name: str, binding: str) -> Record:
        with changing_secrets(self._vault) as (connection, keys):
            return rebind(connection, keys, name, binding)

    def remove(self, name: str) -> None:
        with changing_secrets(self._vault) as (connection, _):
            if not sum(records.remove(connection, space, name) for space in (SECRET, NEWEST)):
                raise unknown(name)


def open_newest(keys: Keys, name: str, row: Sequence[Any] | None, mark: Sequence[Any] | None) -> Record:
    if row and mark:
        record = records.open_row(keys, row)
        if record.version == records.open_row(keys, mark).version:
            return record
    raise records.damaged(SECRET, name, "one of its records was removed")


def _versions(connection: Connection, keys: Keys, name: str) -> list[Record]:
    versions = records.read_versions(connection, keys, SECRET, name)
    if not versions:
        raise unknown(name)
    return versions


def rebind(connection: Connection, keys: Keys, name: str, binding: str) -> Record:
    # Every version, so that no row in the file carries an older, wider binding.
    rebound = [replace(record, binding=binding) for record in _versions(connection, keys, name)]
    records.reseal(connection, keys, rebound)
    return rebound[-1]
