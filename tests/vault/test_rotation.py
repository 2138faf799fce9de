import itertools
import random
import shutil

import pytest
from sqlalchemy import event

from tests.support.kills import killed_at
from tests.support.postgres import sqlite_only
from vault import records
from vault.errors import Damaged
from vault.records import NEWEST, SECRET, Record
from vault.secrets import Secrets


def fill(vault, numbers):
    with vault.transaction(write=True) as (connection, keys):
        for number in numbers:
            for space, value in ((SECRET, b"%40d" % number), (NEWEST, b"")):
                records.add(connection, keys, Record(space, f"S{number}", 1, "token", "{}", 0, value))


def rotate(vault):
    return vault.rotate(lambda *_: None)


def test_both_keys_change_with_no_slot_at_hand_and_every_slot_still_opens(vault, reopen, passphrase):
    fill(vault, range(225))
    old, before, steps = vault.keys, Secrets(vault).current(), []
    assert vault.rotate(lambda *step: steps.append(step)) == 451
    assert steps == [(200, 451), (400, 451), (451, 451)]
    assert not {old.root, old.data} & {vault.keys.root, vault.keys.data}
    assert Secrets(reopen()).current() == Secrets(reopen(passphrase)).current() == before


def test_a_damaged_record_stops_the_rotation_and_changes_nothing(vault, sql):
    fill(vault, range(250))
    sql("UPDATE records SET kind = 'aws' WHERE name = 'S99'")
    everything = "SELECT sealed FROM records UNION SELECT wrapped_root FROM slots ORDER BY 1"
    old, before = vault.keys, sql(everything)
    with pytest.raises(Damaged, match="fb secret rm S99"):
        rotate(vault)
    assert (vault.keys, sql(everything)) == (old, before)


@pytest.mark.parametrize("seed", [4, 7, 19])
@sqlite_only
def test_nothing_that_old_keys_sealed_is_left_at_any_offset(vault, path, sql, seed):
    chance, sealed = random.Random(seed), set()
    blobs = "SELECT sealed FROM records UNION SELECT sealed FROM data_keys UNION SELECT recipient FROM slots"
    for _ in range(12):
        with vault.transaction(write=True) as (connection, keys):
            for name in map(str, chance.sample(range(300), 80)):
                records.remove(connection, SECRET, name)
                if chance.random() < 0.7:
                    value = bytes(chance.choice([20, 40, 300, 900, 6000]))
                    records.add(connection, keys, Record(SECRET, name, 1, "token", "{}", 0, value))
        sealed |= {blob for (blob,) in sql(f"{blobs} UNION SELECT wrapped_root FROM slots")}
    # Any 23 bytes in a row of a ciphertext hold one of these pieces.
    pieces = {blob[at : at + 12] for blob in sealed for at in range(0, len(blob) - 11, 12)}

    def pieces_on_disk():
        content = b"".join(file.read_bytes() for file in path.parent.iterdir())
        return sum(content[at : at + 12] in pieces for at in range(len(content)))

    assert pieces_on_disk()
    rotate(vault)
    assert not pieces_on_disk()


@sqlite_only
def test_work_grows_in_line_with_the_number_of_secrets(vault):
    def steps_of_sqlite():
        counter = itertools.count()

        def count_steps(connection):
            connection.connection.set_progress_handler(lambda: next(counter) < 0, 100)

        with vault.database.transaction() as connection:
            event.listen(connection.engine, "begin", count_steps)
        rotate(vault)
        assert Secrets(vault).current()
        return next(counter)

    fill(vault, range(1000))
    small = steps_of_sqlite()
    fill(vault, range(1000, 10_000))
    assert 5 * small < steps_of_sqlite() < 12 * small


@sqlite_only
def test_a_kill_at_each_write_leaves_a_vault_that_opens_whole(vault, reopen, path, tmp_path):
    fill(vault, range(30))
    before, copy, key_numbers = Secrets(vault).current(), tmp_path / "copy.db", set()
    for call in ("pwrite64", "fsync fdatasync", "unlink unlinkat"):
        for nth in itertools.count(1):
            shutil.copy(path, copy)
            killed = killed_at(call, nth, lambda: rotate(reopen(path=copy)))
            survivor = reopen(path=copy)
            assert Secrets(survivor).current() == before
            survivor.database.close()
            if not killed:
                assert nth > 1
                break
            key_numbers.add(survivor.keys.number)
    assert key_numbers == {1, 2}
