"""Making a vault, new or from a backup. These run in the CLI, while no daemon does."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import orjson

from broker import launch
from broker.errors import BrokerError
from broker.home import Home
from broker.proxy.authority import new_authority
from broker.services import AUDIT_KEY, AUTHORITY
from vault.audit import AuditStore, now_ms
from vault.backup import Backup
from vault.documents import Documents
from vault.files import staged
from vault.sealing import new_key
from vault.slots import KEY_FILE, SlotKey
from vault.store import Vault


def require_no_vault(home: Home) -> None:
    if os.path.exists(home.vault):
        raise BrokerError(f"there is already a vault in {home.root}")


def create_vault(home: Home, slot_keys: Sequence[SlotKey]) -> None:
    with launch.stopped(home):
        require_no_vault(home)
        with staged(Path(home.vault), overwrite=True) as draft:
            vault = Vault.create(draft, slot_keys)
            documents = Documents(vault)
            documents.start()
            documents.put(AUTHORITY, new_authority())
            documents.put(AUDIT_KEY, new_key())
            _move_in(home, vault, "init")


def restore_vault(home: Home, backup: Backup, key: SlotKey, extra_slots: Sequence[SlotKey]) -> Path | None:
    """Returns the folder that now holds the vault that was there before, if there was one."""
    home.make_folders()
    with tempfile.TemporaryDirectory(dir=home.root) as folder:
        # The whole backup is opened before the running broker or its vault is touched.
        draft = Path(folder, "vault.db")
        backup.restore(key, draft)
        vault = Vault.open(draft)
        vault.unlock(key)
        known_places = [slot.unverified_parameters() for slot in vault.slots()]
        moved_key_file = [key] if key.kind == KEY_FILE and key.location not in known_places else []
        for slot_key in (*moved_key_file, *extra_slots):
            vault.add_slot(slot_key)
        with launch.stopped(home):
            replaced = _move_in(home, vault, "restore")
            draft.replace(home.vault)
    return replaced


def _move_in(home: Home, vault: Vault, action: str) -> Path | None:
    """Clear the place for `vault`, deleting nothing, and start its audit log."""
    audit_key = Documents(vault).read(AUDIT_KEY)
    vault.database.close()
    state = [
        Path(f"{path}{suffix}")
        for path in (home.vault, home.audit)
        for suffix in ("", "-journal", "-wal", "-shm")
    ]
    replaced = None
    if leftovers := [path for path in state if path.exists()]:
        replaced = Path(tempfile.mkdtemp(dir=home.root, prefix=time.strftime("replaced-%Y%m%d-%H%M%S-")))
        for path in leftovers:
            path.rename(replaced / path.name)
    Path(home.locked_marker).unlink(missing_ok=True)
    audit = AuditStore(Path(home.audit), audit_key, new=True)
    audit.append([(now_ms(), "admin", None, orjson.dumps({"action": action, "decision": "allow"}).decode())])
    audit.database.close()
    return replaced
