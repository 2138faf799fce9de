import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from broker.storage import _advisory_lock, exclusively
from tests.support.fb import eventually
from vault import records, schema
from vault.documents import Documents
from vault.errors import BadInput, NewerFormat, SlotRemoved, Unreachable, VaultError, WrongKey
from vault.secrets import Secrets
from vault.slots import KEY_FILE, SlotKey
from vault.sql import copy_rows
from vault.store import Vault


def test_writers_take_turns_through_rotations_whichever_slot_opened_them(vault, reopen, key, passphrase):
    def count(replica):
        for _ in range(25):
            Documents(replica).update("count", lambda stored: stored + b"x", b"")
            assert Documents(replica).read("count")

    with ThreadPoolExecutor() as threads:
        counting = [threads.submit(count, one) for one in (reopen(key), reopen(passphrase)) * 2]
        for _ in range(5):
            vault.rotate(lambda *_: None)
        for one in counting:
            one.result()
    assert (len(Documents(vault).read("count")), vault.keys.number) == (100, 6)


def test_a_reader_keeps_its_moment_and_a_rotation_holds_up_no_reader(vault, reopen):
    Secrets(vault).put("A", "token", "{}", b"first")
    other, before = reopen(), vault.counters()
    with other.transaction() as (connection, keys):
        seen = []
        vault.rotate(lambda *_: seen.append(vault.counters()))
        Secrets(vault).put("A", "token", "{}", b"second")
        assert records.read_version(connection, keys, records.SECRET, "A").value == b"first"
    assert seen == [before]
    assert Secrets(other).current()["A"].value == b"second"


def test_a_broker_whose_slot_was_removed_stops_until_an_admin_proves(vault, reopen, key, passphrase):
    other = reopen(passphrase)
    vault.remove_slot(vault.prove(passphrase).slot.id)
    for attempt in (other.counters, Secrets(other).current):
        with pytest.raises(SlotRemoved):
            attempt()
    vault.rotate(lambda *_: None)
    other.prove(key)
    assert other.keys == vault.keys


def test_a_planted_vault_does_not_revive_a_stopped_broker(vault, reopen):
    Documents(vault).put("witness", b"lasting secret")
    other, stranger = reopen(), SlotKey(KEY_FILE, b"s" * 32)
    planted = Vault.create(None, [stranger])
    with planted.database.transaction() as source, vault.database.transaction(write=True) as target:
        copy_rows(source, target, schema.VAULT_TABLES)
    with pytest.raises(WrongKey, match="another vault"):
        other.prove(stranger)


def test_the_broker_that_changes_its_own_passphrase_carries_on(vault, reopen, passphrase):
    other = reopen(passphrase)
    other.add_slot(SlotKey.from_passphrase("a better one"))
    assert other.counters() == vault.counters()


def test_what_postgresql_cannot_hold_is_refused(vault, reopen, sql):
    for name in ("a\0b", "x" * 300):
        with pytest.raises(BadInput):
            Documents(vault).put(name, b"")
    sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(NewerFormat):
        reopen()


def test_a_restart_costs_no_call_and_an_outage_gives_one_line(vault, postgres):
    before = vault.counters()
    postgres.restart(crash=True)
    assert vault.counters() == before
    postgres.stop()
    with pytest.raises(Unreachable, match=r"^cannot reach the database vault\d+ at \S+: Connection refused$"):
        vault.counters()
    postgres.start()
    assert vault.counters() == before


def test_a_silent_server_fails_every_caller_in_about_two_seconds(vault, postgres):
    def answers():
        with suppress(Unreachable):
            return vault.counters()

    with postgres.frozen(), ThreadPoolExecutor(4) as threads:
        started = time.monotonic()
        assert not any(threads.map(lambda _: answers(), range(12)))
        assert time.monotonic() - started < 3.5
    eventually(answers)


def test_a_turn_holds_across_brokers_and_cancelling_leaves_no_lock(vault, reopen, sql, postgres):
    other = reopen().database

    async def take(name):
        async with _advisory_lock(other, name):  # As another process would, past this one's own lock.
            pass

    async def scene():
        async with exclusively(vault, "refresh"):
            await take("something else")
            waiter = asyncio.create_task(take("refresh"))
            assert not (await asyncio.wait([waiter], timeout=0.3))[0]
        await waiter
        for delay in range(20):
            with suppress(TimeoutError):
                await asyncio.wait_for(take("refresh"), delay / 2000)
        await take("refresh")
        await asyncio.to_thread(
            eventually, lambda: not sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'")
        )
        postgres.stop()
        with pytest.raises(VaultError, match="cannot reach"):
            await take("refresh")

    asyncio.run(scene())
