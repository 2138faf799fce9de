"""fb init, lock, unlock, backup and restore"""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from broker.door.client import call
from broker.errors import BrokerError
from broker.home import Home
from broker.memory import protect_memory
from cli import output, prompts
from cli.admin import Admin, admin_key, key_file_option
from cli.output import Yes
from vault import key_file
from vault.errors import NotFound
from vault.files import write_private
from vault.slots import FIRST_ADMIN, KEY_FILE, KEYRING, PASSPHRASE, SlotKey, require_admin_name

if TYPE_CHECKING:
    from vault.backup import Backup

app = typer.Typer()

_NEXT = "Next: `fb secret set NAME --host HOST`, or `fb secret set aws --kind aws`."

UseKeyring = Annotated[
    bool, typer.Option(help="Let the broker open the vault through the OS keyring, if there is one.")
]


DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="Keep the vault in PostgreSQL: postgresql://USER@HOST/NAME?passfile=FILE"
    ),
]


@app.command()
def init(
    context: typer.Context,
    keyring: UseKeyring = True,
    database: DatabaseUrl = None,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The first admin's name.")
    ] = FIRST_ADMIN,
) -> None:
    """Create the vault, under a passphrase or with `fb --key-file FILE init` under a new key file.

    With --database, join the vault that is there, if there is one.
    """
    from broker import provisioning

    protect_memory()
    require_admin_name(name)
    home = Home.from_environment()
    if database is None or not home.is_shared:
        provisioning.require_no_vault(home)
    home.make_folders()
    if database is not None:
        _init_shared(context, home, database, name, keyring)
        return
    with ExitStack() as on_failure:
        slot_keys = _first_keys(context, name, keyring, on_failure)
        provisioning.create_vault(home, slot_keys)
        on_failure.pop_all()
    output.say(f"Created a vault in {home.root}.", *_start(slot_keys), _NEXT)


def _init_shared(context: typer.Context, home: Home, url: str, name: str, keyring: bool) -> None:
    from broker import shared_provisioning
    from cli.database import Target

    target = Target(home, url)
    if target.is_joined and target.has_vault and (target.is_down or not key_file_option(context)):
        output.say(f"This machine has already joined the vault in {target.name}.")
        return
    if not target.has_vault and os.path.exists(home.host_vault):
        raise BrokerError(
            f"{target.name} holds no vault, and {home.root} belongs to one; "
            "`fb restore --database` a backup, or use another FB_HOME"
        )
    with ExitStack() as on_failure:
        if target.has_vault:
            keys = [admin_key(context), *_keyring_key(keyring and not home.is_shared, on_failure)]
        else:
            keys = _first_keys(context, name, keyring, on_failure)
        is_new = not target.has_vault and shared_provisioning.create(
            home, target.address, keys, on_commit=on_failure.pop_all
        )
        if is_new:
            shared_provisioning.settle(home, target.address, keys[0], "init")
        else:
            shared_provisioning.settle(home, target.address, keys[0], "join", keys[1:])
        on_failure.pop_all()
    if is_new:
        output.say(f"Created a vault in {target.name}.", *_start(keys), _NEXT)
    else:
        output.say(f"Joined the vault in {target.name}.", *_start(keys))


def _first_keys(context: typer.Context, name: str, keyring: bool, on_failure: ExitStack) -> list[SlotKey]:
    path = key_file_option(context)
    if path and path.exists():
        key_file.require_nameable(path)
        key = key_file.read(path)
    elif path:
        key = key_file.create(path)
        on_failure.callback(path.unlink)
    else:
        key = prompts.new_passphrase()
    return [replace(one, admin=name) for one in (key, *_keyring_key(keyring, on_failure))]


@app.command()
def lock() -> None:
    """Make the broker forget its keys, until `fb unlock`."""
    call(Home.from_environment(), "lock")
    output.say("Locked. No secret can be used until `fb unlock`.")


@app.command()
def unlock(context: typer.Context) -> None:
    """Open the vault. Commands that were running when it was locked carry on."""
    Admin().prove(admin_key(context), unlock=True)
    output.say("Unlocked.")


@app.command()
def backup(context: typer.Context, file: Path, yes: Yes = False) -> None:
    """Write the secrets and settings to one encrypted file."""
    if file.resolve().is_relative_to(Path(Home.from_environment().root).resolve()):
        raise BrokerError("write the backup outside FB_HOME")
    if not file.parent.is_dir() or file.is_dir():
        raise BrokerError(f"{file} must name a file in a folder that exists")
    if exists := file.exists():
        if key_file.is_key_file(file):
            raise BrokerError(f"{file} is a key file, and a key file is never overwritten")
        output.confirm(f"Overwrite {file}?", yes)
    admin = Admin.proven(context)
    with admin.stream("POST", "/keys/backup") as reply:
        write_private(file, reply.read(), overwrite=exists)
    kinds = {slot["kind"] for slot in admin.get("/keys")["slots"]}
    opener = "today's passphrase" if PASSPHRASE in kinds else "the key file (this vault has no passphrase)"
    output.say(f"Wrote {file}. `fb restore` opens it on any machine with {opener}.")


@app.command()
def restore(
    context: typer.Context,
    file: Path,
    yes: Yes = False,
    keyring: UseKeyring = True,
    database: DatabaseUrl = None,
) -> None:
    """Make a vault from a backup. A vault that is already there is set aside, not deleted."""
    from broker import provisioning
    from vault.backup import Backup

    home = Home.from_environment()
    saved = Backup(file.read_bytes())
    if database is not None:
        _restore_shared(context, home, saved, database, yes, keyring)
        return
    if home.is_shared:
        raise BrokerError(
            "this machine's vault is in PostgreSQL; to replace it for everyone, add --database URL"
        )
    if home.has_vault:
        output.confirm(f"Replace the vault in {home.root}?", yes)
    key = admin_key(context)
    with ExitStack() as on_failure:
        extra = _keyring_key(keyring, on_failure)
        replaced = provisioning.restore_vault(home, saved, key, extra)
        on_failure.pop_all()
    output.say(f"Restored the vault in {home.root}.", *_start([key, *extra]))
    if replaced:
        output.say(f"The earlier vault and its audit log are in {replaced}.")


def _restore_shared(
    context: typer.Context, home: Home, saved: "Backup", url: str, yes: bool, keyring: bool
) -> None:
    from broker import shared_provisioning
    from cli.database import Target

    target = Target(home, url)
    if target.has_vault:
        output.confirm(f"Replace the vault in {target.name}, for everyone who uses it?", yes)
    elif home.has_vault:
        output.confirm(f"Set the vault in {home.root} aside, and use {target.name}?", yes)
    with ExitStack() as on_failure:
        keys = [admin_key(context), *_keyring_key(keyring, on_failure)]
        aside = shared_provisioning.restore(home, target.address, saved, keys, may_replace=target.has_vault)
        on_failure.pop_all()
    output.say(f"Restored the vault in {target.name}.", *_start(keys))
    output.say(*(f"What was there before is in {folder}." for folder in aside))


def _keyring_key(wanted: bool, on_failure: ExitStack) -> list[SlotKey]:
    from vault import os_keyring

    if not (wanted and os_keyring.real_backend()):
        return []
    try:
        key = os_keyring.create()
    except NotFound as error:
        output.say(f"No keyring slot: {error}.")
        return []
    on_failure.callback(os_keyring.forget, key.location)
    return [key]


def _start(slot_keys: list[SlotKey]) -> list[str]:
    """Leave the vault ready for use, and say how it will open from now on."""
    kinds = [key.kind for key in slot_keys]
    if KEY_FILE in kinds:
        path = slot_keys[0].location["path"]
        return [f"{path} opens it and proves the admin: keep it where no agent can read it."]
    if KEYRING in kinds:
        return ["The broker opens it through the OS keyring. Changes need the passphrase."]
    Admin().prove(slot_keys[0])
    return ["It has no keyring slot, so run `fb unlock` whenever the broker has restarted."]
