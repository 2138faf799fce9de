"""Making, joining or restoring a vault on PostgreSQL. These run in the CLI."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, select

from broker import launch, provisioning
from broker.errors import BrokerError
from broker.home import Home
from broker.shared_vault import Joined, host_key, open_host_vault
from broker.storage import AUDIT_KEY, USER_HOME, is_local
from vault import schema
from vault.backup import Backup
from vault.database import KEYS_PRAGMAS, Database, files_of
from vault.documents import Documents
from vault.files import move
from vault.postgres import log
from vault.postgres.audit import LaneStore
from vault.postgres.database import Postgres
from vault.postgres.store import SharedVault
from vault.slots import KEY_FILE, SlotKey
from vault.sql import copy_rows
from vault.store import Vault


def holds_vault(home: Home, address: dict[str, str]) -> bool:
    with closing(Postgres(address, Path(home.database))) as database:
        if database.revision() is None:
            return False
        database.migrate()
        with database.transaction() as connection:
            return _has_rows(connection)


def create(
    home: Home, address: dict[str, str], slot_keys: Sequence[SlotKey], on_commit: Callable[[], object]
) -> bool:
    """Returns False if someone else was first. From `on_commit` on, the keys must not be thrown away."""
    draft = Vault.create(None, slot_keys)
    provisioning.furnish(draft)
    with _writing(home, address) as connection:
        if _has_rows(connection):
            return False
        _copy_in(draft, connection)
        on_commit()
    return True


def restore(
    home: Home, address: dict[str, str], backup: Backup, keys: Sequence[SlotKey], *, may_replace: bool
) -> list[Path]:
    """The first key opens the backup. Returns the folders that hold what was there before."""
    with provisioning.workshop(home) as folder:
        draft = provisioning.restored_draft(folder, backup, keys[0], keys[1:])
        with closing(draft.database), launch.stopped(home):
            with _writing(home, address) as connection:
                aside = [_save_replaced(home, connection, may_replace)] if _has_rows(connection) else []
                _copy_in(draft, connection)
            local = [
                file for name in (home.vault, home.audit, home.host_vault) for file in files_of(Path(name))
            ]
            aside.append(provisioning.set_aside(home, local))
            Path(home.locked_marker).unlink(missing_ok=True)
            _make_host_vault(home, draft, inherit=True)
            Joined(address).write(home)
    settle(home, address, keys[0], "restore")
    return [folder for folder in aside if folder]


def reset_audit_log(home: Home, key: SlotKey) -> str | None:
    """Returns the table that now holds the old log. Running brokers move to the new one by themselves."""
    joined = Joined.read(home)
    with _opened(home, joined.address, key) as vault, closing(joined.log(home)) as database:
        with database.transaction(write=True) as connection:
            table = log.start_anew(connection, Documents(vault).read(AUDIT_KEY))
        _record(home, joined, vault, key, "audit reset")
    return table and f"the table {table} of {database.name}"


@contextmanager
def _writing(home: Home, address: dict[str, str]) -> Iterator[Connection]:
    with closing(Postgres(address, Path(home.database))) as database:
        with database.transaction() as connection:
            if connection.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
                raise BrokerError(f"{database.name} must have the encoding UTF8")
        database.migrate()
        with database.transaction(write=True) as connection:
            yield connection


@contextmanager
def _opened(home: Home, address: dict[str, str], key: SlotKey) -> Iterator[Vault]:
    vault = SharedVault(Postgres(address, Path(home.database)), witness=AUDIT_KEY)
    with closing(vault.database):
        vault.unlock(key)
        yield vault


def _has_rows(connection: Connection) -> bool:
    return any(connection.execute(select(table).limit(1)).first() for table in schema.VAULT_TABLES)


def _copy_in(draft: Vault, target: Connection) -> None:
    log.start_anew(target, Documents(draft).read(AUDIT_KEY))
    with draft.database.transaction() as source:
        copy_rows(source, target, schema.VAULT_TABLES)


def _save_replaced(home: Home, source: Connection, may_replace: bool) -> Path | None:
    if not may_replace:
        raise BrokerError("someone has just made a vault in that database; nothing was changed")
    if running := log.running_brokers(source):
        raise BrokerError(f"brokers are using that database ({running} now); stop them first")
    with provisioning.workshop(home) as folder:
        with closing(Database(Path(folder.vault), KEYS_PRAGMAS)) as copy:
            copy.migrate()
            with copy.transaction(write=True) as target:
                copy_rows(source, target, schema.VAULT_TABLES)
        return provisioning.set_aside(home, [Path(folder.vault)])


def settle(
    home: Home, address: dict[str, str], key: SlotKey, action: str, extra_slots: Sequence[SlotKey] = ()
) -> None:
    """Make this home one of the vault's. A broker that runs here is stopped only if something changes."""
    with _opened(home, address, key) as vault:
        before = Joined.read(home) if home.is_shared else None
        paths = {vault.prove(key).slot.id: key.location["path"]} if key.kind == KEY_FILE else {}
        joined = Joined(address, (before.key_paths if before else {}) | paths)
        if os.path.exists(home.host_vault):
            open_host_vault(home, host_key(vault)).database.close()
            if joined == before and action == "join":
                return
        with launch.stopped(home):
            if not os.path.exists(home.host_vault):
                _make_host_vault(home, vault, inherit=False)
            _record(home, joined, vault, key, action)
            joined.write(home)
            for slot_key in extra_slots:
                vault.add_slot(slot_key)


def _make_host_vault(home: Home, shared: Vault, *, inherit: bool) -> None:
    with provisioning.workshop(home) as folder:
        vault = Vault.create(Path(folder.host_vault), [host_key(shared)])
        documents, theirs = Documents(vault), Documents(shared)
        documents.start()
        for name in filter(is_local, theirs.versions() if inherit else ()):
            documents.put(name, theirs.read(name))
        documents.put(USER_HOME, os.fsencode(Path.home()))
        vault.database.close()
        move(Path(folder.host_vault), Path(home.host_vault))


def _record(home: Home, joined: Joined, vault: Vault, key: SlotKey, action: str) -> None:
    entry = provisioning.first_entry(action, vault.prove(key).slot.admin, machine=os.uname().nodename)
    with closing(LaneStore(joined.log(home), Documents(vault).read(AUDIT_KEY))) as store:
        store.append([entry])
