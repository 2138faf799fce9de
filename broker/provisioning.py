"""Making a vault, new or from a backup, or a new audit log. These run in the CLI, and stop the daemon."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from broker import launch
from broker.errors import BrokerError
from broker.home import Home
from broker.proxy.authority import new_authority
from broker.services import AUTHORITY, CONFIG
from broker.storage import AUDIT_KEY, USER_HOME
from vault.audit import AuditStore, now_ms
from vault.backup import Backup
from vault.chain import Entry
from vault.database import files_of
from vault.documents import Documents
from vault.errors import VaultError
from vault.files import move, write_private
from vault.sealing import new_key
from vault.slots import FIRST_ADMIN, KEY_FILE, KEYRING, MEMORY, SlotKey
from vault.store import Vault


def require_no_vault(home: Home) -> None:
    if home.has_vault:
        raise BrokerError(f"there is already a vault in {home.root}")


def create_vault(home: Home, slot_keys: Sequence[SlotKey]) -> None:
    with launch.stopped(home), workshop(home) as draft:
        require_no_vault(home)
        vault = Vault.create(Path(draft.vault), slot_keys)
        furnish(vault)
        _start_log(draft, vault, "init", slot_keys[0].admin or FIRST_ADMIN)
        vault.database.close()
        _move_in(home, draft)


def vault_in_memory(home: Home) -> tuple[Vault, SlotKey]:
    """A vault that ends with this process, and its key, which is written nowhere."""
    home.make_folders()
    key = SlotKey(MEMORY, new_key())
    vault = Vault.create(None, [key])
    furnish(vault)
    _start_log(home, vault, "init", None)
    return vault, key


def restore_vault(home: Home, backup: Backup, key: SlotKey, extra_slots: Sequence[SlotKey]) -> Path | None:
    """Returns the folder that now holds the vault that was there before, if there was one."""
    # All is made ready before the running broker or its vault is touched.
    with workshop(home) as draft:
        vault = restored_draft(draft, backup, key, extra_slots)
        _settle_here(vault)
        _start_log(draft, vault, "restore", vault.prove(key).slot.admin)
        vault.database.close()
        with launch.stopped(home):
            return _move_in(home, draft)


def restored_draft(draft: Home, backup: Backup, key: SlotKey, extra_slots: Sequence[SlotKey]) -> Vault:
    backup.restore(key, Path(draft.vault))
    vault = Vault.open(Path(draft.vault))
    vault.unlock(key)
    for slot in vault.slots():
        if slot.kind == KEYRING:  # Another machine's keyring must not open this vault.
            vault.remove_slot(slot.id)
    key_file_in_its_new_place = [key] if key.kind == KEY_FILE else []
    for slot_key in (*key_file_in_its_new_place, *extra_slots):
        vault.add_slot(slot_key)
    return vault


def reset_audit_log(home: Home, key: SlotKey) -> Path | None:
    """Start a new log, whose first record says so. Returns the folder that now holds the old one."""
    vault = Vault.open(Path(home.vault))
    vault.unlock(key)
    with workshop(home) as draft:
        _start_log(draft, vault, "audit reset", vault.prove(key).slot.admin)
        vault.database.close()
        with launch.stopped(home):
            replaced = set_aside(home, files_of(Path(home.audit)))
            move(Path(draft.audit), Path(home.audit))
    return replaced


def leftover_vaults(home: Home) -> list[Path]:
    """Folders with a copy of a vault, which no rotation reaches: set aside, or left by a killed restore."""
    folders = (folder for name in ("replaced-*", ".draft-*") for folder in Path(home.root).glob(name))
    return sorted(folder for folder in folders if Path(Home(str(folder)).vault).exists())


@contextmanager
def workshop(home: Home) -> Iterator[Home]:
    home.make_folders()
    with tempfile.TemporaryDirectory(dir=home.root, prefix=".draft-") as folder:
        yield Home(folder)


def furnish(vault: Vault) -> None:
    documents = Documents(vault)
    documents.start()
    documents.put(AUTHORITY, new_authority())
    documents.put(AUDIT_KEY, new_key())
    _settle_here(vault)


def _settle_here(vault: Vault) -> None:
    """Seal what `~` means in rules, or whoever starts the broker could move it by setting HOME."""
    documents = Documents(vault)
    settings = orjson.loads(documents.read(CONFIG, default=b"{}"))
    documents.put(CONFIG, orjson.dumps(settings | {USER_HOME: str(Path.home())}))


def first_entry(action: str, admin: str | None, **more: str) -> Entry:
    fields = {"admin": admin, "action": action, "decision": "allow", **more}
    return now_ms(), "admin", None, orjson.dumps(fields).decode()


def _start_log(draft: Home, vault: Vault, action: str, admin: str | None) -> None:
    audit = AuditStore(Path(draft.audit), Documents(vault).read(AUDIT_KEY), new=True)
    audit.append([first_entry(action, admin)])
    audit.database.checkpoint()
    audit.close()


def _move_in(home: Home, draft: Home) -> Path | None:
    """Swap the draft in, deleting nothing. At every step the home holds the old vault or the new one."""
    current = Path(home.vault)
    with suppress(VaultError):
        Vault.open(current).database.close()  # Undoes a half-written change while its journal is beside it.
    side_files = [file for file in files_of(current) if file != current]
    copied = [current] if current.exists() else []
    replaced = set_aside(home, [*side_files, *files_of(Path(home.audit))], copied)
    move(Path(draft.vault), current)
    move(Path(draft.audit), Path(home.audit))
    Path(home.locked_marker).unlink(missing_ok=True)
    return replaced


def set_aside(home: Home, moved: Sequence[Path], copied: Sequence[Path] = ()) -> Path | None:
    if not (moved or copied):
        return None
    folder = Path(tempfile.mkdtemp(dir=home.root, prefix=time.strftime("replaced-%Y%m%d-%H%M%S-")))
    for file in copied:
        write_private(folder / file.name, file.read_bytes(), overwrite=True)
    for file in moved:
        move(file, folder / file.name)
    return folder
