import io
import random

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from hypothesis import settings
from sqlalchemy import create_mock_engine

from tests.support.postgres import sqlite_only
from tests.support.programs import ROOT
from vault import backup, schema
from vault.documents import Documents
from vault.errors import Damaged, NewerFormat, NotFound, VaultError
from vault.secrets import Secrets
from vault.store import Vault

MIGRATIONS = ScriptDirectory(str(ROOT / "vault/migrations"))


def test_the_migrations_build_the_schema(vault, path):
    assert MIGRATIONS.get_current_head() == schema.REVISION
    with vault.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    assert vault.is_shared or path.stat().st_mode & 0o777 == 0o600


def test_the_migrations_compile_to_the_schema_for_postgresql(monkeypatch):
    [partial] = (index.dialect_options for index in schema.audit.indexes)  # Declared for SQLite alone.
    monkeypatch.setitem(partial["postgresql"], "where", partial["sqlite"]["where"])
    migrated, declared = io.StringIO(), []
    options = {"as_sql": True, "output_buffer": migrated}
    with Operations.context(MigrationContext.configure(dialect_name="postgresql", opts=options)):
        for migration in reversed(list(MIGRATIONS.walk_revisions())):
            migration.module.upgrade()
    engine = create_mock_engine("postgresql://", lambda ddl, _: declared.append(ddl.compile(engine)))
    schema.metadata.create_all(engine, checkfirst=False)
    statements = {" ".join(text.split()) for text in migrated.getvalue().split(";")} - {""}
    assert statements == {" ".join(str(ddl).split()) for ddl in declared}
    assert "sealed BYTEA" in migrated.getvalue()


@pytest.mark.parametrize(
    ("revision", "error"), [("9999", NewerFormat), ("0000", Damaged), ("", Damaged), (b"\1", Damaged)]
)
@sqlite_only
def test_an_unknown_format_is_refused_untouched(vault, path, sql, revision, error):
    sql("UPDATE alembic_version SET version_num = ?", revision)
    before = path.read_bytes()
    with pytest.raises(error):
        Vault.open(path)
    assert path.read_bytes() == before


def test_a_missing_or_emptied_vault_is_not_made_anew(path):
    with pytest.raises(NotFound, match="fb init"):
        Vault.open(path)
    path.touch()
    with pytest.raises(Damaged, match="fb restore"):
        Vault.open(path)


@sqlite_only
def test_random_damage_gives_the_right_value_or_one_line(vault, path, reopen, passphrase, key, tmp_path):
    Secrets(vault).put("A", "token", "{}", b"the value")
    Documents(vault).put("config", b"the settings")
    whole, chance, copy = path.read_bytes(), random.Random(1), tmp_path / "copy.db"
    in_use = [at for at, byte in enumerate(whole) if byte]
    refusals = []
    for _ in range(settings().max_examples * 3):
        damaged = bytearray(whole if chance.random() < 0.95 else whole[: chance.randrange(len(whole))])
        for at in chance.sample(in_use, chance.choice([1, 1, 4])):
            damaged[at : at + 1] = chance.randbytes(1)
        copy.write_bytes(damaged)
        try:
            opened = reopen(chance.choice([key, passphrase]), copy)
            for record in Secrets(opened).current().values():
                assert isinstance(record, Damaged) or record.value == b"the value"
            assert Documents(opened).read("config", b"default") == b"the settings"
            backup.export(opened)
            Secrets(opened).put("A", "token", "[]", b"another")
            opened.rotate(lambda *_: None)
        except VaultError as error:
            refusals.append(str(error))
    assert refusals
    assert [text for text in refusals if len(text) > 400] == []
