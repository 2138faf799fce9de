"""Moving everything in a vault from one set of keys to the next."""

from collections.abc import Callable

from sqlalchemy import Connection, delete, func, insert, select

from vault import records, slots
from vault.keys import Keys, read_slots, write_keys, write_slots
from vault.schema import records as table

_BATCH = 200


def move(connection: Connection, old: Keys, new: Keys, progress: Callable[[int, int], None]) -> int:
    write_slots(connection, [slots.rewrap(slot, old.root, new.root) for slot in read_slots(connection)])
    write_keys(connection, new)

    total = connection.scalar(select(func.count()).select_from(table)) or 0
    resealed = []
    for batch in connection.execute(select(table)).partitions(_BATCH):
        resealed += [records.seal_row(new, records.open_row(old, row)) for row in batch]
        progress(len(resealed), total)
    # Not in place: SQLite leaves copies of rows that it has moved in the gaps of its pages. Emptying the
    # table zeroes every page.
    connection.execute(delete(table))
    # In batches, or their objects would set off a full garbage collection, for which requests wait.
    for start in range(0, len(resealed), _BATCH):
        connection.execute(insert(table), resealed[start : start + _BATCH])
    return len(resealed)
