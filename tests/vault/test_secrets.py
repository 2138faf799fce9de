import pytest

from vault import bulk, records
from vault.errors import BadInput, Damaged, NotFound
from vault.limits import MAX_VALUE_BYTES
from vault.secrets import Secrets

NARROW, WIDE = '{"hosts":["a.test"]}', '{"hosts":["a.test","b.test"]}'


@pytest.fixture
def secrets(vault):
    secrets = Secrets(vault)
    secrets.put("A", "token", WIDE, b"first of A")
    secrets.put("A", "token", NARROW, b"second of A")
    secrets.put("B", "token", WIDE, b"value of B")
    return secrets


def test_values_come_back_exactly_and_are_not_in_the_file(secrets, reopen, path, sql):
    values = [bytes(range(256)), b"one\r\ntwo\n\n", b"x" * MAX_VALUE_BYTES]
    for value in values:
        secrets.put("C", "token", "{}", value)
    history = Secrets(reopen()).history("C")
    assert [(one.version, one.value) for one in history] == list(enumerate(values, 1))
    stored = path.read_bytes() if path.exists() else b"".join(row[-1] for row in sql("SELECT * FROM records"))
    assert not any(value in stored for value in (*values, b"second of A"))
    assert "two" not in repr(history)


@pytest.mark.parametrize(
    ("kind", "size", "reason"),
    [("token", 0, "empty"), ("token", MAX_VALUE_BYTES + 1, "1 MiB"), ("aws", 9, "kind")],
)
def test_a_refused_value_changes_nothing(secrets, kind, size, reason):
    before = secrets.history("A")
    with pytest.raises(BadInput, match=reason):
        secrets.put("A", kind, WIDE, b"x" * size)
    assert secrets.history("A") == before


def test_every_change_moves_the_counter_of_secrets_alone(secrets, vault, reopen):
    watcher, seen = reopen(), [vault.counters()]
    for change in (
        lambda: secrets.put("C", "token", "{}", b"x"),
        lambda: secrets.bind("A", WIDE),
        lambda: secrets.remove("C"),
        lambda: bulk.put_many(vault, {"C": bulk.NewVersion("token", "{}", b"x")}),
        lambda: bulk.bind_many(vault, {"A": NARROW}),
    ):
        change()
        seen.append(watcher.counters())
    assert [len(set(counter)) for counter in zip(*seen, strict=True)] == [6, 1]


def test_a_removed_name_is_unknown(secrets):
    secrets.remove("A")
    for attempt in (secrets.history, secrets.remove, lambda name: secrets.bind(name, WIDE)):
        with pytest.raises(NotFound, match="no secret named A"):
            attempt("A")


@pytest.mark.parametrize(
    "change",
    [
        f"binding = '{WIDE}'",
        "kind = 'aws'",
        "version = 3",
        "created = created + 1",
        "key_number = 2",
        "sealed = 'text'",
        "sealed = (SELECT sealed FROM records WHERE name = 'B' AND space = 'secret')",
        "sealed = (SELECT sealed FROM records WHERE name = 'A' AND version = 1)",
    ],
)
def test_an_altered_record_neither_opens_nor_hides_the_rest(secrets, sql, change):
    sql(f"UPDATE records SET {change} WHERE name = 'A' AND version = 2")
    current = secrets.current()
    assert isinstance(current["A"], Damaged)
    assert current["B"].value == b"value of B"
    secrets.remove("A")
    assert secrets.put("A", "token", NARROW, b"again").version == 1


def test_a_record_moved_to_another_name_or_space_does_not_open(secrets, sql):
    sql("UPDATE records SET name = 'C' WHERE name = 'B'")
    sql("UPDATE records SET space = 'secret' WHERE name = 'index'")
    assert {name for name, one in secrets.current().items() if isinstance(one, Damaged)} == {"C", "index"}


@pytest.mark.parametrize(
    "rows", ["space = 'secret' AND version = 2", "version = 2", "space = 'secret'", "space = 'newest'"]
)
def test_deleting_rows_does_not_bring_back_an_older_value(secrets, sql, rows):
    sql(f"DELETE FROM records WHERE name = 'A' AND {rows}")
    assert "was removed; `fb secret rm A`" in str(secrets.current()["A"])
    secrets.remove("A")
    assert list(secrets.current()) == ["B"]


def test_every_version_follows_the_current_binding(secrets):
    assert {one.binding for one in secrets.history("A")} == {NARROW}
    secrets.bind("A", "{}")
    assert {one.binding for one in secrets.history("A")} == {"{}"}


def test_every_flipped_bit_and_every_truncation_is_refused(secrets, vault, sql):
    [(*columns, sealed)] = sql("SELECT * FROM records WHERE name = 'B' AND space = 'secret'")
    assert records.open_row(vault.keys, (*columns, sealed)).value == b"value of B"
    flipped = ((int.from_bytes(sealed) ^ 1 << bit).to_bytes(len(sealed)) for bit in range(len(sealed) * 8))
    cut = (part for at in range(len(sealed)) for part in (sealed[:at], sealed[at + 1 :]))
    for altered in (*flipped, *cut, sealed + b"\0"):
        with pytest.raises(Damaged):
            records.open_row(vault.keys, (*columns, altered))
