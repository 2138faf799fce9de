import random
import shutil
from contextlib import suppress

import pytest
from hypothesis import settings

from tests.support.postgres import sqlite_only
from vault import audit_query
from vault.audit import AuditStore
from vault.audit_query import Page
from vault.chain import Verdict
from vault.errors import Damaged, VaultError

KEY = b"k" * 32


def entries(count):
    return [(1000 + number, "request", None, f'{{"path": "/{number}"}}') for number in range(count)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.db"


@pytest.fixture
def log(path):
    log = AuditStore(path, KEY, new=True)
    log.append(entries(10))
    yield log
    log.database.close()


def test_a_log_verifies_across_restarts_and_only_under_its_key(log, path):
    log.database.close()
    again = AuditStore(path, KEY)
    assert again.append(entries(2)) == 11
    assert again.verify() == Verdict(12)
    assert AuditStore(path, b"x" * 32).verify().problem


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE audit SET body = '{}' WHERE seq = 4", "record 4 was edited"),
        ("UPDATE audit SET at = at + 1 WHERE seq = 4", "record 4 was edited"),
        ("UPDATE audit SET event = 'admin' WHERE seq = 4", "record 4 was edited"),
        ("UPDATE audit SET about = 'None' WHERE seq = 4", "record 4 was edited"),
        (
            """UPDATE audit SET event = 'request None', about = '{"path":', body = '"/3"}' WHERE seq = 4""",
            "record 4 was edited",
        ),
        (
            "UPDATE audit SET (at, body, mac) = (SELECT at, body, mac FROM audit other "
            "WHERE other.seq = 9 - audit.seq) WHERE seq IN (4, 5)",
            "record 4 was edited or moved",
        ),
        ("DELETE FROM audit WHERE seq = 4", "record 4 was removed"),
        ("DELETE FROM audit WHERE seq < 3", "record 1 was removed"),
        ("DELETE FROM audit WHERE seq > 8", "should end at record 10"),
        ("DELETE FROM audit", "should end at record 10"),
        ("DELETE FROM audit_anchors", "anchor"),
        ("UPDATE audit_anchors SET seq = 8 WHERE name = 'head'", "anchor"),
        ("INSERT INTO audit SELECT 11, at, event, about, body, mac FROM audit WHERE seq = 10", "record 11"),
    ],
)
@sqlite_only
def test_tampering_is_found_and_carrying_on_does_not_hide_it(log, path, sql, statement, problem):
    sql(statement)
    assert problem in log.verify().problem
    log.database.close()
    again = AuditStore(path, KEY)
    again.append(entries(3))
    assert again.verify().problem


def test_a_deleted_file_is_found_at_once_and_after_a_restart(log, path):
    for file in path.parent.iterdir():
        file.unlink()
    assert "deleted" in log.verify().problem
    log.database.close()
    assert "deleted" in AuditStore(path, KEY).verify().problem


@sqlite_only
def test_a_running_log_notices_an_older_head_put_back(log, sql):
    [head] = sql("SELECT * FROM audit_anchors WHERE name = 'head'")
    log.append(entries(2))
    sql("DELETE FROM audit WHERE seq > 10")
    sql("REPLACE INTO audit_anchors VALUES (?, ?, ?, ?)", *head)
    assert "set back from record 12 to record 10" in log.verify().problem


def test_pruning_keeps_the_log_verifiable_and_the_file_bounded(log, path):
    sizes = []
    for _ in range(20):
        log.append(entries(500))
        log.prune(len(log) - 400)
        log.database.close()
        sizes.append(path.stat().st_size)
    assert AuditStore(path, KEY).verify() == Verdict(400)
    assert sizes[-1] < 1.2 * sizes[2]
    log.prune(1000)
    log.append(entries(1))
    assert log.verify() == Verdict(1)


@pytest.mark.parametrize("removed", ["seq < 8", "seq > 0"])
@sqlite_only
def test_pruning_does_not_cover_for_removed_records(log, sql, removed):
    sql(f"DELETE FROM audit WHERE {removed}")
    log.prune(2)
    assert log.verify().problem


def test_pages_fold_in_follow_ups(log):
    log.append([(2000, "outcome", 9, '{"status": 200}')])

    def read(**page):
        return audit_query.read(log.database, Page(**page))

    assert read(limit=2)[0] == {"seq": 9, "at": 1008, "event": "request", "path": "/8", "status": 200}
    assert [one["seq"] for one in read(limit=2, after=3)] == [4, 5]
    assert [one["seq"] for one in read(limit=2, before=3)] == [1, 2]
    assert [one["seq"] for one in read(limit=9, containing="/6")] == [7]
    assert read(limit=9, containing="%") == read(limit=9, events=["admin"]) == []


def test_an_unreadable_file_names_the_way_out(path):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(Damaged, match="fb audit reset"):
        AuditStore(path, KEY)


def test_random_damage_never_verifies_with_other_records_and_never_crashes(log, path, tmp_path):
    expected = audit_query.read(log.database, Page(99))
    log.database.close()
    whole, chance, folder = path.read_bytes(), random.Random(1), tmp_path / "damaged"
    in_use = [at for at, byte in enumerate(whole) if byte]
    for _ in range(settings().max_examples * 2):
        damaged = bytearray(whole)
        damaged[chance.choice(in_use)] = chance.randrange(256)
        folder.mkdir()
        (folder / "audit.db").write_bytes(damaged)
        with suppress(VaultError):
            store = AuditStore(folder / "audit.db", KEY)
            read = audit_query.read(store.database, Page(99))
            assert store.verify().problem or read == expected
            store.append(entries(1))
            store.prune(3)
            store.database.close()
        shutil.rmtree(folder)
