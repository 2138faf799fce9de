"""fb key"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from broker.errors import BrokerError
from cli import output, prompts
from cli.admin import Admin, offered
from cli.output import AsJson, Yes
from vault import key_file
from vault.slots import KEYRING, KMS, PASSPHRASE, require_admin_name

app = typer.Typer(name="key", help="The keys that protect the vault.", no_args_is_help=True)
slots = typer.Typer(name="slots")
app.add_typer(slots)

_ROTATE_HINT = "If the old one may have leaked, run `fb key rotate` too."


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show whether the vault is open, and the age of its keys."""
    keys = Admin().get("/keys")
    if as_json:
        output.print_json(keys)
        return
    output.facts(
        {
            "Vault": "locked" if keys["locked"] else f"unlocked, {output.counted(keys['secrets'], 'secret')}",
            "Keys": None
            if keys["locked"]
            else f"number {keys['key_number']}, made {output.moment(keys['rotated'])}",
            "Slots": ", ".join(slot["kind"] for slot in keys["slots"]),
        }
    )


@app.command()
def rotate(context: typer.Context) -> None:
    """Replace the root and data keys and encrypt everything again. Running commands are not disturbed."""
    from rich.console import Console
    from rich.progress import Progress

    admin = Admin.proven(context)
    step: dict[str, Any] = {}
    with (
        Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress,
        admin.stream("POST", "/keys/rotate") as reply,
    ):
        bar = progress.add_task("Encrypting", total=None)
        for step in map(json.loads, reply.iter_lines()):
            if "is_unsure" in step:
                raise BrokerError(f"{step['error']}; `fb key status` will show whether the keys changed")
            if "error" in step:
                raise BrokerError(f"the keys are unchanged: {step['error']}")
            progress.update(bar, completed=step["done"], total=step["total"] or None)
    output.say(
        f"Encrypted {output.counted(step['done'], 'record')} under key number {step['key_number']}.",
        "The upstream credentials themselves are unchanged, and so are earlier backups.",
    )
    if step["leftovers"]:
        output.say("These folders hold an earlier vault under its old keys. Delete those that you can spare:")
        output.say(*(f"  {folder}" for folder in step["leftovers"]))


@app.command()
def passwd(context: typer.Context) -> None:
    """Set or change your own passphrase."""
    Admin.proven(context).post("/keys/slots", offered(prompts.new_passphrase()))
    output.say("The passphrase is set. Earlier backups keep the one they were made with.", _ROTATE_HINT)


@slots.callback(invoke_without_command=True)
def list_slots(context: typer.Context, as_json: AsJson = False) -> None:
    """List, add and remove the keys that open the vault."""
    if context.invoked_subcommand:
        return
    found = Admin().get("/keys")["slots"]
    if as_json:
        output.print_json(found)
        return
    rows = (
        (s["id"], s["kind"], s["name"], output.moment(s["created"]), _where(s["location"])) for s in found
    )
    output.table(("ID", "KIND", "NAME", "ADDED", "WHERE"), rows)


def _where(location: dict[str, str]) -> str:
    profile = f" (profile {location['profile']})" if "profile" in location else ""
    return location.get("path") or location.get("key", "") + profile


@slots.command()
def add(
    context: typer.Context,
    kind: Literal["passphrase", "key-file", "keyring", "kms"],
    where: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE|KEY]", help="The key file to create, or a KMS key's ARN, id or alias/NAME."
        ),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="P", help="For kms: the AWS profile to call it with.")
    ] = None,
    region: Annotated[str | None, typer.Option(metavar="R", help="For kms: the key's region.")] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The admin whose slot it is. By default, you."),
    ] = None,
) -> None:
    """Add a passphrase, a key file, an entry in the OS keyring, or a key in AWS KMS."""
    if (kind in (PASSPHRASE, KEYRING)) == bool(where) or (kind != KMS and (profile or region)):
        raise BrokerError(
            "write `fb key slots add` and `passphrase --name NAME`, `key-file FILE`, `keyring` "
            "or `kms KEY [--profile P]`"
        )
    if name is not None:
        require_admin_name(name)
    elif kind == PASSPHRASE:
        raise BrokerError("say whose passphrase it is with --name; `fb key passwd` changes your own")
    owner = {"name": name} if name else {}
    admin = Admin.proven(context)
    if kind == KMS:
        from broker.credentials.aws.config_files import locations

        config, credentials = map(str, locations())
        files = {"config_file": config, "credentials_file": credentials}
        slot = admin.post(
            "/keys/slots/kms", {"key": where, "profile": profile, "region": region, **files}, **owner
        )
    elif kind == PASSPHRASE:
        slot = admin.post("/keys/slots", offered(prompts.new_passphrase()), **owner)
    else:
        slot = _add_local(admin, Path(where) if where else None, owner)
    output.say(f"Added the {kind} slot {slot['id']}.")


def _add_local(admin: Admin, file: Path | None, owner: dict[str, str]) -> Any:
    from vault import os_keyring

    key = key_file.create(file) if file else os_keyring.create()
    with ExitStack() as on_failure:
        on_failure.callback(file.unlink if file else lambda: os_keyring.forget(key.location))
        slot = admin.post("/keys/slots", offered(key), **owner)
        on_failure.pop_all()
    return slot


@slots.command()
def rm(
    context: typer.Context, slot_id: Annotated[str, typer.Argument(metavar="ID")], yes: Yes = False
) -> None:
    """Remove a slot."""
    from vault import os_keyring

    output.confirm(f"Remove key slot {slot_id}?", yes)
    slot = Admin.proven(context).post("/keys/slots/remove", slot_id=slot_id)
    if slot["kind"] == KEYRING:
        os_keyring.forget(slot["location"])
    output.say(f"Removed the {slot['kind']} slot {slot_id}.", _ROTATE_HINT)
