import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from broker.audit import writer_for
from broker.errors import BrokerError
from tests.support.fb import eventually
from vault import audit_index, audit_query
from vault.audit_query import Page
from vault.chain import Verdict
from vault.errors import Damaged
from vault.postgres import log
from vault.postgres.address import parse
from vault.postgres.audit import LaneStore
from vault.postgres.log import PostgresLog

KEY = b"k" * 32
OF_LANE_1 = "seq IN (SELECT seq FROM audit WHERE mod(seq, 64) = 1 ORDER BY seq {})"


def entries(count):
    return [(1000 + n, "request", None, f'{{"path": "/Café/{n}\\u0000"}}') for n in range(count)]


def start_anew(database):
    with database.transaction(write=True) as connection:
        return log.start_anew(connection, KEY)


@pytest.fixture
def broker(url, path):
    with closing(PostgresLog(parse(url), path)) as database:
        database.migrate()
        start_anew(database)
    with ExitStack() as stores:
        yield lambda: stores.enter_context(closing(LaneStore(PostgresLog(parse(url), path), KEY)))


@pytest.fixture
def pair(broker):
    pair = broker(), broker()
    for store in pair * 2:
        store.append(entries(5))
    return pair


def test_brokers_write_at_once_and_a_freed_lane_is_used_again(broker, sql):
    stores = [broker() for _ in range(3)]
    with ThreadPoolExecutor() as threads:
        firsts = list(threads.map(lambda store: [store.append(entries(3)) for _ in range(30)], stores))
    stored = {seq for (seq,) in sql("SELECT seq FROM audit")}
    assert stored == {first + at * LaneStore.step for some in firsts for first in some for at in range(3)}
    assert max(stored) < 2**53
    stores[0].close()
    eventually(lambda: len(sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'")) == 2)
    assert broker().append(entries(1)) % 64 == 0
    assert stores[1].verify() == Verdict(271)


@pytest.mark.parametrize(
    "statements",
    [
        "UPDATE audit SET body = '{}' WHERE " + OF_LANE_1.format("LIMIT 1 OFFSET 3"),
        "UPDATE audit SET seq = seq - 1 WHERE " + OF_LANE_1.format("LIMIT 1"),
        "DELETE FROM audit WHERE " + OF_LANE_1.format("LIMIT 1"),
        "DELETE FROM audit WHERE " + OF_LANE_1.format("DESC LIMIT 1"),
        "DELETE FROM audit WHERE mod(seq, 64) = 1; DELETE FROM audit_anchors WHERE right(name, 1) = '1'",
        "DELETE FROM audit; DELETE FROM audit_anchors",
        "UPDATE audit_anchors SET seq = 1 WHERE name = 'lanes'",
        "INSERT INTO audit SELECT seq + 9, at, event, about, body, mac FROM audit LIMIT 1",
    ],
)
def test_tampering_is_found_and_carrying_on_does_not_hide_it(pair, broker, sql, statements):
    for statement in statements.split(";"):
        sql(statement)
    assert pair[0].verify().problem
    for store in (*pair, broker()):
        store.append(entries(2))
        assert store.verify().problem


def test_an_older_head_put_back_under_a_running_broker_leaves_a_break(pair, sql):
    [(seq, mac, tag)] = sql("SELECT seq, mac, tag FROM audit_anchors WHERE name = 'head 1'")
    pair[1].append(entries(2))
    sql("DELETE FROM audit WHERE seq > ? AND mod(seq, 64) = 1", seq)
    sql("UPDATE audit_anchors SET seq = ?, mac = ?, tag = ? WHERE name = 'head 1'", seq, mac, tag)
    assert "set back" in pair[1].verify().problem
    pair[1].append(entries(1))
    assert "altered" in pair[0].verify().problem


@pytest.mark.parametrize("was_committed", [True, False])
def test_a_commit_whose_answer_was_lost_is_stored_once(pair, sql, was_committed):
    session = pair[0]._session
    execute = session.execute

    def lose_the_answer(*arguments, **options):
        if was_committed:
            execute(*arguments, **options)
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    session.execute = lose_the_answer
    first = pair[0].append(entries(3))
    of_its_lane = "SELECT at FROM audit WHERE seq >= ? AND mod(seq, 64) = ? ORDER BY seq"
    assert sql(of_its_lane, first, first % 64) == [(1000,), (1001,), (1002,)]
    assert pair[0].verify() == Verdict(23)


def test_pruning_spans_the_lanes_and_planted_rows_push_nothing_out(pair, sql):
    while pair[0].prune_to(8, 5):
        assert pair[1].verify() == Verdict(len(pair[0]))
    assert len(pair[0]) == 8
    sql("INSERT INTO audit SELECT n, 0, 'request', NULL, '{}', '' FROM generate_series(1, 50) n")
    assert not pair[0].prune_to(8, 5)
    with pytest.raises(Damaged, match="fb audit reset"):
        pair[0].prune_to(4, 5)


def test_running_brokers_follow_a_reset(pair, sql):
    table = start_anew(pair[0].database)
    for store in pair:
        store.append(entries(1))
    assert pair[0].verify() == Verdict(2)
    assert sql(f"SELECT count(*) FROM {table}") == [(20,)]


def test_a_reader_in_order_waits_for_a_commit_that_is_late(pair, url, monkeypatch):
    monkeypatch.setattr(log, "LATE_MS", 300)
    database = pair[0].database

    def settled():
        return [one["seq"] for one in audit_query.read(database, Page(99, after=0, settled=True))]

    with ThreadPoolExecutor() as threads, psycopg.connect(url) as obstacle:
        obstacle.execute("SELECT FROM audit_anchors WHERE name = 'head 0' FOR UPDATE")
        late = threads.submit(pair[0].append, entries(1))
        obstacle.execute("SELECT pg_sleep(0.2)")
        early = pair[1].append(entries(1))
        obstacle.execute("SELECT pg_sleep(0.5)")
        assert early not in settled()
    assert late.result() < early
    eventually(lambda: settled()[-2:] == [late.result(), early])


def test_the_index_finds_what_a_scan_finds(pair):
    database = pair[0].database
    for store in pair * 2:
        store.append(entries(200))
    eventually(lambda: database.settled() > audit_query.newest(database))
    audit_index.update(database)
    assert audit_index.backlog(database) == 820 % audit_index.BLOCK
    page = Page(50, containing="/café/137")
    assert len(audit_index.search(database, page)) == 4
    assert audit_index.search(database, page) == audit_query.read(database, page)


def test_acknowledged_records_and_notes_outlast_a_crash_of_the_server(broker, postgres, sql):
    async def scene():
        audit = writer_for(broker(), 1000)
        numbers = await asyncio.gather(*(audit.write("request", {}) for _ in range(50)))
        postgres.restart(crash=True)
        numbers.append(await audit.write("request", {}))
        postgres.stop(crash=True)
        audit.note("outcome", {"status": 200}, about=numbers[0])
        with pytest.raises(BrokerError, match="nothing is lent: cannot reach"):
            await audit.write("request", {})
        postgres.start()
        numbers.append(await audit.write("request", {}))
        assert [seq for (seq,) in sql("SELECT seq FROM audit WHERE about IS NULL ORDER BY 1")] == numbers
        assert audit.store.verify() == Verdict(53)
        audit.close()

    asyncio.run(scene())
