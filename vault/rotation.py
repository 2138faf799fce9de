"""Moving everything in a vault from one set of keys to the next."""

from collections.abc import Callable

from sqlalchemy import Connection, func, select, tuple_

from vault import records, slots
from vault.keys import Keys, read_slots, write_keys, write_slots
from vault.schema import records as table

_BATCH = 200


def move(connection: Connection, old: Keys, new: Keys, progress: Callable[[int, int], None]) -> int:
    write_slots(connection, [slots.rewrap(slot, old.root, new.root) for slot in read_slots(connection)])
    write_keys(connection, new)

    total = connection.scalar(select(func.count()).select_from(table)) or 0
    done = 0
    query = first_batch = select(table).order_by(*table.primary_key).limit(_BATCH)
    while batch := [records.open_row(old, row) for row in connection.execute(query)]:
        records.reseal(connection, new, batch)
        done += len(batch)
        progress(done, total)
        last = batch[-1]
        query = first_batch.where(tuple_(*table.primary_key) > (last.space, last.name, last.version))
    return done
