import itertools
import random
from collections import Counter
from types import SimpleNamespace

import orjson
import pytest

from vault import audit_index, audit_query
from vault.audit import AuditStore
from vault.audit_query import Page
from vault.audit_usage import HOUR_MS

WORDS = ["git fetch", 'say "hi", twice', "C:\\dir", "naïve ÉTÉ", "100%_done", "a\nb c", "NEAR(x OR y)*"]


def fill(store, count, seed=1):
    chance = random.Random(seed)
    for _ in range(count // 100):
        first = len(store)
        entries = []
        for seq in range(first, first + 90):
            fields = {
                "action": chance.choice(WORDS),
                "path": f"/items/{seq}/{chance.randbytes(3).hex()}",
                "secrets": [chance.choice(["A_KEY", "B_KEY"])],
                "host": chance.choice(["one.test", "two.test"]),
                "decision": chance.choice(["allow", "allow", "deny"]),
            }
            event = chance.choices(["request", "admin", "aws call"], [200, 20, 1])[0]
            entries.append((seq * 60_000, event, None, orjson.dumps(fields).decode()))
        about = store.append(entries)
        store.append([(first * 60_000, "outcome", about + n, '{"status":200}') for n in range(10)])


def new_log(folder, count, seed=1):
    store = AuditStore(folder / "audit.db", bytes(32), new=True)
    fill(store, count, seed)
    return store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(audit_index, "_BLOCKS_AT_ONCE", 3)  # so that a small log takes several turns
    store = new_log(tmp_path, 3000)
    audit_index.update(store.database)
    fill(store, 300, seed=2)  # past the index
    yield store
    store.database.close()


def assert_same_as_a_scan(log):
    texts = [*WORDS, "/items/1234/", "/ITEMS/7", '"decision":"deny"', "absent", '",', "\0abc", None]
    for text in texts:
        for events in ((), ["aws call"], ["admin", 'odd"one']):
            for before in (None, 1281):
                page = Page(40, None, before, events, text)
                assert audit_index.search(log, page) == audit_query.read(log, page), page


def test_a_search_finds_what_a_scan_finds(store):
    assert_same_as_a_scan(store.database)
    for text in WORDS:
        assert audit_index.search(store.database, Page(1, containing=text))[0]["action"] == text


def test_a_search_reads_only_the_blocks_that_match(store, monkeypatch):
    read, ranges = audit_query.read, []
    monkeypatch.setattr(audit_query, "read", lambda log, page: ranges.append(page.within) or read(log, page))
    [found] = audit_index.search(store.database, Page(50, containing="/items/1234/"))
    tail, (first, last) = ranges
    assert tail[0] > 3000 - audit_index.BLOCK
    assert first <= found["seq"] <= last < first + audit_index.BLOCK


@pytest.mark.parametrize("caught_up", [False, True])
def test_uses_are_counted_once_each(store, caught_up):
    log = store.database
    if caught_up:
        audit_index.update(log)
    used = [
        one
        for one in audit_query.read(log, Page(5000))
        if one["decision"] == "allow" and one["event"] != "admin"
    ]
    expected = Counter((one["at"] // HOUR_MS - 7) // 6 for one in used if one["host"] == "one.test")
    assert audit_index.uses(log, 7, 6, 8)["host"]["one.test"] == [expected[step] for step in range(8)]
    assert audit_index.last_uses(log) == {one["secrets"][0]: one["at"] for one in used}


def test_pruned_records_leave_the_index(store):
    store.prune(1500)
    audit_index.update(store.database)
    assert_same_as_a_scan(store.database)
    assert audit_index.uses(store.database, 0, 1, 24) == {"secret": {}, "host": {}}


def test_a_damaged_index_is_passed_over_and_made_anew(store):
    log = store.database
    audit_index.path_beside(log.path).write_bytes(b"no database" * 1000)
    assert audit_index.backlog(log) == len(store)
    assert audit_index.search(log, Page(5, containing="/items/1234/"))
    audit_index.update(log)
    assert audit_index.backlog(log) <= audit_index.BLOCK


def test_the_index_of_another_log_is_not_believed(store, tmp_path_factory):
    other = new_log(tmp_path_factory.mktemp("other"), 3300, seed=3).database
    audit_index.path_beside(store.database.path).rename(audit_index.path_beside(other.path))
    assert audit_index.backlog(other) == 3300
    audit_index.update(other)
    assert_same_as_a_scan(other)


@pytest.mark.parametrize(
    ("records", "age_ms", "rests"),
    [(4001, 999, True), (4000, 0, False), (4001, 1000, False), (4001, -1, False)],
    ids=["a flood", "too few", "it has passed", "the clock was set back"],
)
def test_indexing_gives_way_only_to_a_flood(tmp_path, monkeypatch, records, age_ms, rests):
    store, slept = new_log(tmp_path, 0), []
    store.append([(HOUR_MS, "request", None, '{"decision":"allow","secrets":["A_KEY"]}')] * records)
    monkeypatch.setattr(audit_index, "now_ms", lambda: HOUR_MS + age_ms)
    # By this clock, a turn takes one second.
    clock = SimpleNamespace(monotonic=itertools.count().__next__, sleep=slept.append)
    monkeypatch.setattr(audit_index, "time", clock)
    monkeypatch.setattr(audit_index, "_BLOCKS_AT_ONCE", 8)
    audit_index.update(store.database)
    assert slept == ([20, 20] if rests else [])
    assert audit_index.last_uses(store.database) == {"A_KEY": HOUR_MS}
    store.database.close()
