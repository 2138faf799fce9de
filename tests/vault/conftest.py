import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.support.postgres import database_url, postgres  # noqa: F401
from vault import schema, sealing, slots
from vault.documents import Documents
from vault.postgres.address import parse
from vault.postgres.database import Postgres
from vault.postgres.store import SharedVault
from vault.slots import KEY_FILE, SlotKey
from vault.sql import copy_rows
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


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request):
    return request.param


@pytest.fixture
def url(backend, request):
    return request.getfixturevalue("database_url") if backend == "postgresql" else None


@pytest.fixture
def connect(url, path):
    """Another broker's view of the shared vault, still locked."""
    with ExitStack() as opened:

        def connect():
            return SharedVault(opened.enter_context(closing(Postgres(parse(url), path))), witness="witness")

        yield connect


@pytest.fixture
def vault(url, path, key, passphrase, connect):
    vault = draft = Vault.create(None if url else path, [key, passphrase])
    Documents(vault).start()
    if url:
        vault = connect()
        vault.database.migrate()
        with draft.database.transaction() as source, vault.database.transaction(write=True) as target:
            copy_rows(source, target, schema.VAULT_TABLES)
        vault.unlock(key)
    yield vault
    draft.database.close()


@pytest.fixture
def reopen(url, path, key, connect):
    default = path

    def reopen(key=key, path=None):
        vault = connect() if url and not path else Vault.open(path or default)
        vault.unlock(key)
        return vault

    return reopen


@pytest.fixture
def sql(url, path, request):
    """Edit the database as someone who has no key."""

    def run(statement, *parameters):
        if url:
            return request.getfixturevalue("postgres").sql(statement.replace("?", "%s"), parameters, url)
        with closing(sqlite3.connect(path)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    return run
