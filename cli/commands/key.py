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
from vault.slots import KEYRING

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
            if "error" in step:
                raise BrokerError(f"the keys are unchanged: {step['error']}")
            progress.update(bar, completed=step["done"], total=step["total"] or None)
    output.say(
        f"Encrypted {output.counted(step['done'], 'record')} under key number {step['key_number']}.",
        "The upstream credentials themselves are unchanged, and so are earlier backups.",
    )


@app.command()
def passwd(context: typer.Context) -> None:
    """Set or change the passphrase."""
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
    rows = ((s["id"], s["kind"], output.moment(s["created"]), s["location"].get("path", "")) for s in found)
    output.table(("ID", "KIND", "ADDED", "FILE"), rows)


@slots.command()
def add(
    context: typer.Context,
    kind: Literal["key-file", "keyring"],
    file: Annotated[Path | None, typer.Argument(help="The key file to create.")] = None,
) -> None:
    """Add a key file, or an entry in the OS keyring."""
    from vault import os_keyring

    if (kind == KEYRING) == bool(file):
        raise BrokerError("write `fb key slots add key-file FILE` or `fb key slots add keyring`")
    admin = Admin.proven(context)
    key = key_file.create(file) if file else os_keyring.create()
    with ExitStack() as on_failure:
        on_failure.callback(file.unlink if file else lambda: os_keyring.forget(key.location))
        slot = admin.post("/keys/slots", offered(key))
        on_failure.pop_all()
    output.say(f"Added the {kind} slot {slot['id']}.")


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
