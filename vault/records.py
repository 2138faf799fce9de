"""Sealed, versioned records. Storage sees only ciphertext, tied to every other column of its row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from vault import sealing
from vault.errors import Damaged
from vault.keys import Keys
from vault.schema import records as table

SECRET = "secret"
DOCUMENT = "document"
# One empty record a secret, under its newest version's number, so that deleting that version shows.
NEWEST = "newest"
INDEX = "index"  # the document that names the current version of every other
# An empty record that is sealed anew with each change to a secret, so that a change is cheap to notice.
STAMP = "stamp"


@dataclass(frozen=True, slots=True)
class Record:
    space: str
    name: str
    version: int
    kind: str
    binding: str  # JSON that the vault authenticates and does not read
    created: int
    value: bytes = field(repr=False)


def damaged(space: str, name: str, how: str) -> Damaged:
    if space in (SECRET, NEWEST):
        return Damaged(f"the secret {name} cannot be read: {how}; `fb secret rm {name}` and set it again")
    return Damaged(f"the vault's {name} record cannot be read: {how}; `fb restore` a backup")


def open_row(keys: Keys, row: Sequence[Any]) -> Record:
    space, name, version, kind, binding, created, _key_number, sealed = row
    try:
        value = sealing.unseal(keys.data, sealed, ("record", *row[:-1]))
    except sealing.Unauthentic:
        raise damaged(space, name, f"version {version} is damaged or was altered") from None
    return Record(space, name, version, kind, binding, created, value)


def add(connection: Connection, keys: Keys, record: Record) -> None:
    connection.execute(insert(table), seal_row(keys, record))


def reseal(connection: Connection, keys: Keys, changed: Sequence[Record]) -> None:
    statement = update(table).where(
        table.c.space == bindparam("of_space"),
        table.c.name == bindparam("of_name"),
        table.c.version == bindparam("of_version"),
    )
    rows = [seal_row(keys, record) for record in changed]
    for row in rows:
        row.update({f"of_{column}": row.pop(column) for column in ("space", "name", "version")})
    connection.execute(statement, rows)


def remove(connection: Connection, space: str, name: str) -> int:
    return connection.execute(delete(table).where(_named(space, name))).rowcount


def read_versions(connection: Connection, keys: Keys, space: str, name: str) -> list[Record]:
    query = select(table).where(_named(space, name)).order_by(table.c.version)
    return [open_row(keys, row) for row in connection.execute(query)]


def read_version(
    connection: Connection, keys: Keys, space: str, name: str, version: int | None = None
) -> Record | None:
    """One version, by default the newest."""
    query = select(table).where(_named(space, name)).order_by(table.c.version.desc()).limit(1)
    if version is not None:
        query = query.where(table.c.version == version)
    row = connection.execute(query).first()
    return open_row(keys, row) if row else None


def newest_rows(connection: Connection, space: str) -> Sequence[Sequence[Any]]:
    other = table.alias()
    newest = select(func.max(other.c.version)).where(other.c.space == space, other.c.name == table.c.name)
    query = select(table).where(table.c.space == space, table.c.version == newest.scalar_subquery())
    return connection.execute(query.order_by(table.c.name)).all()


def stamp(connection: Connection, keys: Keys) -> None:
    remove(connection, STAMP, SECRET)
    add(connection, keys, Record(STAMP, SECRET, 1, STAMP, "{}", 0, b""))


def nonce_of(space: str, name: str) -> ColumnElement[bytes]:
    """A value that is new each time that the record is written."""
    nonce = func.substr(table.c.sealed, 1, sealing.NONCE_BYTES)
    return select(nonce).where(_named(space, name), table.c.version == 1).scalar_subquery()


def _named(space: str, name: str) -> ColumnElement[bool]:
    return (table.c.space == space) & (table.c.name == name)


def seal_row(keys: Keys, record: Record) -> dict[str, Any]:
    columns = (
        record.space,
        record.name,
        record.version,
        record.kind,
        record.binding,
        record.created,
        keys.number,
    )
    sealed = sealing.seal(keys.data, record.value, ("record", *columns))
    return dict(zip(table.c.keys(), (*columns, sealed), strict=True))
