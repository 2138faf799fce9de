import hashlib

import pytest

from tests.support.postgres import sqlite_only
from vault import backup
from vault.backup import Backup
from vault.errors import BadInput, Damaged, NewerFormat, VaultError, WrongKey
from vault.secrets import Secrets
from vault.slots import SlotKey


@pytest.fixture
def saved(vault):
    for value in (b"first value", b"\0\xff second\n"):
        Secrets(vault).put("PRIVATE_NAME", "token", '{"hosts":["private.test"]}', value)
    return backup.export(vault)


def with_digest(content):
    return content + hashlib.sha256(content).digest()


def test_the_passphrase_alone_opens_it_even_after_a_rotation(vault, saved, passphrase, reopen, tmp_path):
    vault.rotate(lambda *_: None)
    Backup(saved).restore(passphrase, tmp_path / "new.db")
    restored = reopen(passphrase, tmp_path / "new.db")
    assert Secrets(restored).history("PRIVATE_NAME") == Secrets(vault).history("PRIVATE_NAME")
    assert b"private" not in saved.lower()


def test_a_wrong_passphrase_writes_nothing(saved, tmp_path):
    with pytest.raises(WrongKey):
        Backup(saved).restore(SlotKey.from_passphrase("not the one"), tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()


@sqlite_only
def test_every_flipped_byte_and_truncation_is_refused(saved, key, tmp_path):
    content = saved[:-32]
    for at in range(len(content)):
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in (flipped + saved[-32:], saved[:at]):
            with pytest.raises((Damaged, BadInput)):
                Backup(damaged)
        with pytest.raises(VaultError):
            Backup(with_digest(flipped)).restore(key, tmp_path / "new.db")


def test_a_newer_backup_says_so(saved):
    with pytest.raises(NewerFormat):
        Backup(with_digest(saved[:-32].replace(b'"revision":"0', b'"revision":"9')))
    with pytest.raises(BadInput, match="upgrade fb"):
        Backup(saved.replace(b"fb-backup-1", b"fb-backup-2"))
