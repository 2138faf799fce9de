import sqlite3
from contextlib import closing

import pytest

from vault import sealing, slots
from vault.documents import Documents
from vault.slots import KEY_FILE, SlotKey
from vault.store import Vault


@pytest.fixture(autouse=True)
def cheap_passphrases(monkeypatch):
    monkeypatch.setattr(slots, "_ARGON2", {"memory_kib": 64, "passes": 1, "lanes": 1})


@pytest.fixture
def key():
    return SlotKey(KEY_FILE, sealing.new_key(), {"path": "/keys/admin.key"})


@pytest.fixture
def passphrase():
    return SlotKey.from_passphrase("correct horse")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "vault.db"


@pytest.fixture
def vault(path, key, passphrase):
    vault = Vault.create(path, [key, passphrase])
    Documents(vault).start()
    yield vault
    vault.database.close()


@pytest.fixture
def reopen(path, key):
    def reopen(key=key, path=path):
        vault = Vault.open(path)
        vault.unlock(key)
        return vault

    return reopen


@pytest.fixture
def sql(path):
    """Edit the file as someone who has no key."""

    def run(statement, *parameters):
        with closing(sqlite3.connect(path)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    return run
