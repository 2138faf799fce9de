import os
import shutil
from unittest import mock

import pytest

from vault import audit_query
from vault.audit import AuditStore
from vault.chain import Verdict
from vault.errors import Damaged, StorageFailed

KEY = b"k" * 32


def entry(number):
    return number, "request", None, f'{{"path": "/é\\n{number}"}}'


@pytest.fixture
def log(tmp_path):
    (tmp_path / "live").mkdir()
    log = AuditStore(tmp_path / "live/audit.db", KEY, new=True)
    log.append([entry(1)])
    yield log
    log.close()


def after_a_crash(log, journal=None):
    """The times of the records that the next broker finds, if this one stops dead now."""
    live = log.database.path.parent
    copy = shutil.copytree(live, live.with_name("copy"))
    if journal is not None:
        (copy / "audit.db-pending").write_bytes(journal)
    again = AuditStore(copy / "audit.db", KEY)
    again.append([])
    found = sorted(record["at"] for record in audit_query.read(again.database, audit_query.Page(99)))
    assert again.verify() == Verdict(len(found))
    again.close()
    assert not (copy / "audit.db-pending").exists()
    shutil.rmtree(copy)
    return found


def test_each_record_is_found_once_whenever_the_crash_comes(log):
    assert [log.append_soon([entry(2), entry(3)]), log.append_soon([entry(4)])] == [2, 4]
    assert after_a_crash(log) == [1, 2, 3, 4]
    assert log.append([entry(5)]) == 5
    assert after_a_crash(log) == [1, 2, 3, 4, 5]
    assert log.append_soon([entry(6)]) == 6  # It covers only the start of the older lines.
    assert after_a_crash(log) == [1, 2, 3, 4, 5, 6]


def test_no_line_counts_from_the_first_that_is_cut_changed_moved_or_repeated(log):
    log.append_soon([entry(2)])
    log.append_soon([entry(3)])
    first, second = log.database.path.with_name("audit.db-pending").read_bytes().splitlines(keepends=True)
    for at in range(0, len(second) - 1, 5):
        assert after_a_crash(log, first + second[:at]) == [1, 2]
        assert after_a_crash(log, first + second[:at] + b"~" + second[at + 1 :]) == [1, 2]
    assert after_a_crash(log, second + first) == [1]
    assert after_a_crash(log, first + first + second) == [1, 2]


def test_a_write_that_a_full_disk_cuts_short_is_refused_and_leaves_no_gap(log):
    pwrite = os.pwrite
    half = mock.patch("os.pwrite", lambda file, data, at: pwrite(file, data[: len(data) // 2], at))
    with half, pytest.raises(StorageFailed, match="is full"):
        log.append_soon([entry(9)] * 5)
    assert log.append_soon([entry(2)]) == 2
    assert after_a_crash(log) == [1, 2]


def test_while_the_database_refuses_nothing_more_is_taken_and_nothing_is_lost(log):
    log.append_soon([entry(2)])
    with mock.patch.object(log.database, "write_directly", side_effect=StorageFailed("no room")):
        for attempt in (log.append, log.append_soon):
            with pytest.raises(StorageFailed, match="no room"):
                attempt([entry(9)])
    log.close()
    assert after_a_crash(log) == [1, 2]


def test_a_deleted_journal_is_made_anew(log):
    log.append_soon([entry(2)])
    log.database.path.with_name("audit.db-pending").unlink()
    log.append([])
    log.append_soon([entry(3)])
    assert after_a_crash(log) == [1, 2, 3]


def test_an_unreadable_journal_names_the_way_out(tmp_path):
    (tmp_path / "audit.db-pending").mkdir()
    with pytest.raises(Damaged, match=r"-pending file cannot be read.*fb audit reset"):
        AuditStore(tmp_path / "audit.db", KEY, new=True)
