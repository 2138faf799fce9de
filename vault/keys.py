"""The root key and the data key that it wraps, and their rows."""

from dataclasses import asdict, dataclass, field

from sqlalchemy import Connection, delete, insert, select

from vault import schema, sealing
from vault.errors import Damaged
from vault.slots import Slot


@dataclass(frozen=True)
class Keys:
    number: int
    created: int
    root: bytes = field(repr=False)
    data: bytes = field(repr=False)

    @classmethod
    def generate(cls, number: int, now: int) -> "Keys":
        return cls(number, now, sealing.new_key(), sealing.new_key())


def read_keys(connection: Connection, root: bytes) -> Keys:
    for number, created, sealed in connection.execute(select(schema.data_keys)):
        try:
            return Keys(number, created, root, sealing.unseal(root, sealed, ("data key", number, created)))
        except sealing.Unauthentic:
            continue
    raise Damaged("the vault's data key is damaged; restore a backup with `fb restore`")


def write_keys(connection: Connection, keys: Keys) -> None:
    sealed = sealing.seal(keys.root, keys.data, ("data key", keys.number, keys.created))
    connection.execute(delete(schema.data_keys))
    connection.execute(
        insert(schema.data_keys).values(number=keys.number, created=keys.created, sealed=sealed)
    )


def read_slots(connection: Connection) -> list[Slot]:
    query = select(schema.slots).order_by(schema.slots.c.created, schema.slots.c.kind)
    return [Slot(*row) for row in connection.execute(query)]


def write_slots(connection: Connection, slots: list[Slot]) -> None:
    connection.execute(delete(schema.slots))
    connection.execute(insert(schema.slots), [asdict(slot) for slot in slots])
