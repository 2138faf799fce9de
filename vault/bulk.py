"""Changing many secrets in one transaction: all of them, or none."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert

from vault import records
from vault.errors import BadInput, StorageFailed
from vault.limits import MAX_VALUE_BYTES
from vault.records import NEWEST, SECRET, Record
from vault.schema import records as table
from vault.secrets import Secrets, changing_secrets, open_newest, rebind
from vault.store import Vault, now


class NewVersion(NamedTuple):
    kind: str
    binding: str
    value: bytes

    def __repr__(self) -> str:
        return f"NewVersion({self.kind})"


def put_many(vault: Vault, versions: Mapping[str, NewVersion]) -> list[Record]:
    """As `Secrets.put` for each name, with a few statements in all."""
    added = []
    with changing_secrets(vault) as (connection, keys):
        rows, marks = (
            {str(row[1]): row for row in records.newest_rows(connection, space)} for space in (SECRET, NEWEST)
        )
        for name, new in versions.items():
            known = name in rows or name in marks
            newest = open_newest(keys, name, rows.get(name), marks.get(name)) if known else None
            added.append(_next_version(newest, name, new))
            if newest and newest.binding != new.binding:
                rebind(connection, keys, name, new.binding)
        if outdated := [{"of_name": name} for name in versions if name in marks]:
            named = (table.c.space == NEWEST) & (table.c.name == bindparam("of_name"))
            connection.execute(delete(table).where(named), outdated)
        new_marks = [replace(record, space=NEWEST, binding="{}", value=b"") for record in added]
        if added:
            connection.execute(insert(table), [records.seal_row(keys, one) for one in (*added, *new_marks)])
    return added


def bind_many(vault: Vault, bindings: Mapping[str, str]) -> list[Record]:
    with changing_secrets(vault) as (connection, keys):
        return [rebind(connection, keys, name, binding) for name, binding in bindings.items()]


def read_back(vault: Vault, values: Mapping[str, bytes]) -> None:
    """Raise unless storage holds these very values. For a caller that is about to drop the originals."""
    current = Secrets(vault).current()
    for name, value in values.items():
        record = current.get(name)
        if not isinstance(record, Record) or record.value != value:
            raise StorageFailed(f"{name} did not read back from the vault as it was stored; run `fb doctor`")


def _next_version(newest: Record | None, name: str, new: NewVersion) -> Record:
    if not 0 < len(new.value) <= MAX_VALUE_BYTES:
        raise BadInput(f"the value of {name} is empty, or larger than {MAX_VALUE_BYTES >> 20} MiB")
    if newest and newest.kind != new.kind:
        raise BadInput(f"{name} is of kind {newest.kind}; remove it first to store another kind")
    return Record(SECRET, name, newest.version + 1 if newest else 1, new.kind, new.binding, now(), new.value)
