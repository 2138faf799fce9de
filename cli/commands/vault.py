"""fb init, lock, unlock, backup and restore"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from broker.door.client import call
from broker.errors import BrokerError
from broker.home import Home
from broker.processes import protect_memory
from cli import output, prompts
from cli.admin import Admin, admin_key, key_file_option
from cli.output import Yes
from vault import key_file
from vault.errors import NotFound
from vault.files import write_private
from vault.slots import KEY_FILE, KEYRING, PASSPHRASE, SlotKey

app = typer.Typer()

UseKeyring = Annotated[
    bool, typer.Option(help="Let the broker open the vault through the OS keyring, if there is one.")
]


@app.command()
def init(context: typer.Context, keyring: UseKeyring = True) -> None:
    """Create the vault, under a passphrase or with `fb --key-file FILE init` under a new key file."""
    from broker import provisioning

    protect_memory()
    home = Home.from_environment()
    provisioning.require_no_vault(home)
    home.make_folders()
    path = key_file_option(context)
    with ExitStack() as on_failure:
        if path and path.exists():
            key_file.require_nameable(path)
            key = key_file.read(path)
        elif path:
            key = key_file.create(path)
            on_failure.callback(path.unlink)
        else:
            key = prompts.new_passphrase()
        slot_keys = [key, *_keyring_key(keyring, on_failure)]
        provisioning.create_vault(home, slot_keys)
        on_failure.pop_all()
    output.say(f"Created a vault in {home.root}.", *_start(slot_keys))
    output.say("Next: `fb secret set NAME --host HOST`, or `fb secret set aws --kind aws`.")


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
def restore(context: typer.Context, file: Path, yes: Yes = False, keyring: UseKeyring = True) -> None:
    """Make a vault from a backup. A vault that is already there is set aside, not deleted."""
    from broker import provisioning
    from vault.backup import Backup

    home = Home.from_environment()
    saved = Backup(file.read_bytes())
    if os.path.exists(home.vault):
        output.confirm(f"Replace the vault in {home.root}?", yes)
    key = admin_key(context)
    with ExitStack() as on_failure:
        extra = _keyring_key(keyring, on_failure)
        replaced = provisioning.restore_vault(home, saved, key, extra)
        on_failure.pop_all()
    output.say(f"Restored the vault in {home.root}.", *_start([key, *extra]))
    if replaced:
        output.say(f"The earlier vault and its audit log are in {replaced}.")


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
