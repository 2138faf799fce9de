"""fb secret"""

import base64
import json
import os
import sys
from contextlib import suppress
from typing import Annotated, Any, Literal

import typer

from broker.door.client import call_running
from broker.errors import BrokerError
from broker.home import Home
from broker.importing.projects import place_of_folder
from cli import output, pinning, prompts
from cli.admin import Admin, ask
from cli.commands import aws, importing, requesting, rotating
from cli.output import AsJson, Yes

app = typer.Typer(name="secret", help="Store secrets, and run commands with them.", no_args_is_help=True)
for more in (importing, requesting, rotating, aws):
    app.add_typer(more.app)


def _complete_name(incomplete: str) -> list[str]:
    with suppress(BrokerError):
        listed = json.loads(call_running(Home.from_environment(), "secrets")[0])
        return [secret["name"] for secret in listed if secret["name"].startswith(incomplete)]
    return []


Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=_complete_name)]
Hosts = Annotated[
    list[str] | None,
    typer.Option("--host", metavar="HOST[:PORT]", help="Where it may be sent. Repeat for several."),
]
Header = Annotated[
    str | None, typer.Option(metavar="NAME", help="The header that carries it, if not Authorization.")
]
Query = Annotated[str | None, typer.Option(metavar="NAME", help="The query parameter that carries it.")]
UsedBy = Annotated[
    list[str] | None,
    typer.Option(metavar="PROGRAM", help="A program that gets it without -s. Repeat for several."),
]
InjectInto = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATTERN",
        help="A command that gets the value itself, such as 'migrate up *'. Repeat for several.",
    ),
]
InjectAs = Annotated[
    Literal["env", "file"] | None,
    typer.Option(help="file: the variable holds the path of a private file in memory."),
]
Access = Annotated[
    Literal["full", "ask-writes", "read-only"] | None, typer.Option(help="For aws: a limit on operations.")
]


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...")],
    secret: Annotated[
        list[str] | None,
        typer.Option(
            "--secret", "-s", metavar="NAME", autocompletion=_complete_name, help="A secret to lend."
        ),
    ] = None,
    env_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Set its settings, and resolve its fb:// references.")
    ] = None,
    no_interactive: Annotated[
        bool, typer.Option("--no-interactive", help="Refuse at once what would ask.")
    ] = False,
) -> None:
    """Run a command that can use secrets, and holds only placeholders.

    Without -s or --env-file, it gets the secrets that are marked as used by that program.
    """
    # Declared for --help and completion alone: cli.entry hands real calls to cli.secret_run.


@app.command("set", context_settings={"allow_extra_args": True})
def set_secret(
    context: typer.Context,
    name: Name,
    kind: Annotated[str | None, typer.Option(help="token (the default) or aws.")] = None,
    host: Hosts = None,
    header: Header = None,
    query: Query = None,
    used_by: UsedBy = None,
    access: Access = None,
    inject_into: InjectInto = None,
    inject_as: InjectAs = None,
    yes: Yes = False,
) -> None:
    """Store a secret, or a new version of one. The value comes from a hidden prompt or stdin.

    For --kind aws, it is the JSON that `aws configure export-credentials` prints.
    """
    if context.args or "=" in name:
        raise BrokerError(
            "a value is never an argument, where others could see it; type it at the prompt or pipe it in"
        )
    # A program that pipes the value in may want the terminal first, for a prompt of its own.
    piped = None if sys.stdin.isatty() else prompts.value(name)
    injection = {"pins": pinning.wanted_pins(inject_into, yes), "inject_as": inject_as}
    name = _to_set(name, yes)
    admin = Admin.proven(context)
    value = base64.b64encode(prompts.value(name) if piped is None else piped).decode()
    binding = {
        "hosts": host,
        "header": header,
        "query": query,
        "used_by": used_by,
        "access": access,
    } | injection
    secret = admin.post("/secrets/set", {"name": name, "kind": kind, "binding": binding, "value": value})
    output.say(f"Stored {name}, version {secret['version']}.", _next_step(secret))


@app.command()
def bind(
    context: typer.Context,
    name: Name,
    host: Hosts = None,
    header: Header = None,
    query: Query = None,
    used_by: UsedBy = None,
    access: Access = None,
    inject_into: InjectInto = None,
    inject_as: InjectAs = None,
    reset: Annotated[bool, typer.Option("--reset", help="Start from the default binding.")] = False,
    forget_approvals: Annotated[
        bool, typer.Option("--forget-approvals", help="Take back each lasting yes to an env file.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Change where a secret may go. Each option replaces its part of the binding, at once."""
    binding: dict[str, Any] = {
        "hosts": host,
        "header": header,
        "query": query,
        "used_by": used_by,
        "access": access,
    }
    binding |= {"pins": pinning.wanted_pins(inject_into, yes), "inject_as": inject_as}
    if not (reset or forget_approvals or any(binding.values())):
        raise BrokerError(
            "say what to change: --host, --header, --query, --used-by, --inject-into or --reset"
        )
    binding["consents"] = [] if forget_approvals else None
    name = _meant(name)["name"]
    _show(Admin.proven(context).post("/secrets/bind", {"name": name, "binding": binding, "reset": reset}))


@app.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets and where they may go."""
    secrets = ask("secrets")
    if as_json:
        output.print_json(secrets)
    elif secrets:
        output.table(("NAME", "KIND", "VERSION", "GOES TO", "USED BY", "PROJECT"), map(_row, secrets))
    else:
        output.say("No secrets yet. Add one with `fb secret set NAME --host HOST`.")


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show all about a secret but its value."""
    secret = _meant(name)
    if as_json:
        output.print_json(secret)
    else:
        _show(secret)


@app.command()
def history(name: Name, as_json: AsJson = False) -> None:
    """List a secret's versions."""
    versions = Admin().get("/secrets/history", name=_meant(name)["name"])
    if as_json:
        output.print_json(versions)
        return
    rows = ((one["version"], output.moment(one["created"]), "current" * one["current"]) for one in versions)
    output.table(("VERSION", "STORED", ""), rows)


@app.command()
def rollback(
    context: typer.Context,
    name: Name,
    version: Annotated[int | None, typer.Argument(help="By default, the one before the current.")] = None,
) -> None:
    """Bring back an earlier value, as a new version. The current binding stays."""
    name = _meant(name)["name"]
    secret = Admin.proven(context).post("/secrets/rollback", {"name": name, "version": version})
    newest = secret["version"]
    output.say(f"{name} has the value of version {version or newest - 2} again, as version {newest}.")


@app.command()
def rm(context: typer.Context, name: Name, yes: Yes = False) -> None:
    """Remove a secret with all its versions, and take it from running commands."""
    name = _meant(name)["name"]
    output.confirm(f"Remove {name} and all its versions?", yes)
    Admin.proven(context).post("/secrets/remove", {"name": name})
    output.say(f"Removed {name}. The credential itself stays valid until you revoke it where it was issued.")


def _meant(name: str) -> dict[str, Any]:
    """As for -s: another project's name means this project's own secret for that variable, if it has one."""
    [named] = ask("secrets", name)
    if named.get("project") in (None, here := _project()):
        return dict(named)
    own = (one for one in ask("secrets") if (one.get("project"), one.get("variable")) == (here, name))
    return dict(min(own, key=lambda one: one["source"] != ".env", default=named))


def _to_set(name: str, yes: bool) -> str:
    try:
        secret = _meant(name)
    except BrokerError:  # It is new, or the vault is locked until the proof.
        return name
    if secret.get("project") not in (None, _project()):
        output.confirm(f"{name} belongs to the project {secret['project']}. Replace its value?", yes)
    return str(secret["name"])


def _project() -> str:
    return place_of_folder(os.getcwd(), os.path.expanduser("~")).project


def _destination(secret: dict[str, Any]) -> str:
    places = [*secret["hosts"], *(f"`{pin['pattern']}`" for pin in secret["pins"])]
    return ", ".join(places) or ("AWS service endpoints" if secret["kind"] == "aws" else "nowhere yet")


def _row(secret: dict[str, Any]) -> tuple[object, ...]:
    if "problem" in secret:
        return (secret["name"], "damaged", "", secret["problem"], "", "")
    return (
        secret["name"],
        secret["kind"],
        secret["version"],
        _destination(secret),
        ", ".join(secret["used_by"]),
        secret["project"] or "",
    )


def _show(secret: dict[str, Any]) -> None:
    if "problem" in secret:
        raise BrokerError(secret["problem"])
    place = (
        f"the query parameter {secret['query']}"
        if secret["query"]
        else "the header " + " or ".join([secret["header"] or "Authorization", *secret["also_in"]])
    )
    output.facts(
        {
            "Name": secret["name"],
            "Kind": secret["kind"],
            "Variable": secret["variable"],
            "Project": secret["project"],
            "Imported from": secret["source"],
            "Version": f"{secret['version']}, stored {output.moment(secret['created'])}",
            "Goes to": _destination(secret),
            "Carried in": place if secret["kind"] == "token" and secret["hosts"] else None,
            "Access": secret["access"],
            "Injected as": "a file" if secret["inject_as"] else None,
            "Programs": ", ".join(dict.fromkeys(pin["path"] for pin in secret["pins"])),
            "Used by": ", ".join(secret["used_by"]),
            "Approved for": "; ".join(
                dict.fromkeys(
                    f"{one['command'] or one['variable']} in {one['project']}" for one in secret["consents"]
                )
            ),
        }
    )


def _next_step(secret: dict[str, Any]) -> str:
    name = secret["name"]
    if secret["kind"] == "token" and not (secret["hosts"] or secret["pins"]):
        return f"Each use will ask, until you run `fb secret bind {name}` with --host or --inject-into."
    command = f"{secret['used_by'][0]} ..." if secret["used_by"] else f"-s {name} COMMAND"
    return f"It goes only to {_destination(secret)}. Use it with `fb secret run {command}`."
