from dataclasses import astuple, replace

import pytest

from vault import sealing, slots
from vault.errors import BadInput, Damaged, Locked, NotFound, WrongKey
from vault.keys import Keys, write_keys
from vault.secrets import Secrets
from vault.slots import KEY_FILE, KEYRING, SlotKey

STRANGER = SlotKey(KEY_FILE, b"s" * 32)


def plant(sql, slot):
    sql("INSERT INTO slots VALUES (?, ?, ?, ?, ?, ?)", *astuple(slot))
    return slot


def slot_of(vault, key):
    return next(slot for slot in vault.slots() if slot.kind == key.kind)


def test_each_slot_opens_the_same_keys_and_no_other_key_does(vault, reopen, key, passphrase):
    assert reopen(key).keys == reopen(passphrase).keys == vault.keys
    with pytest.raises(WrongKey, match="wrong passphrase"):
        reopen(SlotKey.from_passphrase("correct horsE"))
    with pytest.raises(WrongKey, match="that key-file does not open"):
        reopen(STRANGER)


def test_a_new_passphrase_replaces_the_old_however_its_accents_are_composed(vault, reopen, passphrase):
    vault.add_slot(SlotKey.from_passphrase("caf\u00e9 au lait"))
    assert reopen(SlotKey.from_passphrase("cafe\u0301 au lait")).keys == vault.keys
    with pytest.raises(WrongKey):
        reopen(passphrase)


def test_each_admin_has_a_passphrase_of_their_own(vault, passphrase):
    first, second = (replace(SlotKey.from_passphrase(text * 8), admin="alice") for text in "ab")
    vault.add_slot(first)
    vault.add_slot(second)
    assert [vault.prove(one).slot.admin for one in (passphrase, second)] == ["admin", "alice"]
    with pytest.raises(WrongKey):
        vault.prove(first)
    with pytest.raises(BadInput, match="another admin"):
        vault.add_slot(replace(second, admin="bob"))
    with pytest.raises(BadInput, match="an admin's name"):
        vault.add_slot(replace(first, admin="a:b"))


def test_a_slot_keeps_its_name_when_its_key_moves_and_cannot_be_renamed(vault, sql):
    vault.add_slot(replace(STRANGER, admin="alice"))
    assert vault.add_slot(replace(STRANGER, location={"path": "/moved"})).admin == "alice"
    sql("UPDATE slots SET parameters = replace(parameters, 'alice', 'bob')")
    with pytest.raises(WrongKey):
        vault.prove(STRANGER)


@pytest.mark.parametrize("short", ["", "1234567", "日本語"])
def test_a_passphrase_is_measured_in_characters(vault, short):
    with pytest.raises(BadInput, match="at least 8 characters"):
        vault.add_slot(SlotKey.from_passphrase(short))


def test_a_moved_key_file_keeps_one_slot_so_that_removing_it_revokes_it(vault, reopen, key):
    vault.remove_slot(vault.add_slot(replace(key, location={"path": "/elsewhere"})).id)
    with pytest.raises(WrongKey):
        reopen(key)


def test_a_keyring_key_opens_but_proves_nothing_even_relabelled(vault, reopen, sql):
    entry = SlotKey(KEYRING, sealing.new_key())
    vault.add_slot(entry)
    assert reopen(entry).keys == vault.keys
    with pytest.raises(WrongKey):
        vault.prove(entry)
    sql("UPDATE slots SET kind = 'key-file' WHERE kind = 'keyring'")
    with pytest.raises(WrongKey):
        vault.prove(replace(entry, kind=KEY_FILE))


def test_a_planted_slot_proves_nothing_and_gets_no_key_from_a_rotation(vault, reopen, sql):
    planted = plant(sql, slots.new_slot(STRANGER, sealing.new_key(), 0))
    with pytest.raises(WrongKey, match="another vault"):
        vault.prove(STRANGER)
    with pytest.raises(Damaged):
        reopen(STRANGER)
    with pytest.raises(Damaged, match=f"fb key slots rm {planted.id}"):
        vault.rotate(lambda *_: None)
    vault.remove_slot(planted.id)
    vault.rotate(lambda *_: None)
    assert reopen().keys.number == 2


def test_a_root_key_planted_under_the_admins_public_key_is_not_accepted(vault, reopen, key, sql):
    theirs = Keys.generate(1, 0)
    forger = replace(sealing.Identity(key.material).recipient, sender_key=sealing.new_key())
    slot = slot_of(vault, key)
    sql("UPDATE slots SET wrapped_root = ? WHERE id = ?", forger.wrap(theirs.root, slot.context), slot.id)
    with vault.database.transaction(write=True) as connection:
        write_keys(connection, theirs)
    with pytest.raises(WrongKey):
        reopen()


@pytest.mark.parametrize("parameters", ["", "{}", '{"salt":"00","memory_kib":1e12,"passes":1,"lanes":1}'])
def test_a_damaged_slot_is_named_and_does_not_block_a_whole_one(vault, reopen, sql, passphrase, parameters):
    plant(sql, replace(slot_of(vault, passphrase), id="bad", created=0, parameters=parameters))
    assert reopen(passphrase).keys == vault.keys
    with pytest.raises(Damaged, match="key slot bad"):
        reopen(SlotKey.from_passphrase("another one"))


def test_the_last_real_proof_cannot_be_removed(vault, sql, key, passphrase):
    vault.unlock(passphrase)
    vault.remove_slot(slot_of(vault, key).id)
    vault.add_slot(SlotKey(KEYRING, sealing.new_key()))
    plant(sql, slots.new_slot(STRANGER, sealing.new_key(), 0))
    with pytest.raises(BadInput, match="last slot"):
        vault.remove_slot(slot_of(vault, passphrase).id)
    with pytest.raises(NotFound):
        vault.remove_slot("nope")


def test_a_locked_vault_reads_nothing(vault):
    vault.lock()
    with pytest.raises(Locked):
        Secrets(vault).current()
