"""fb secret"""

import base64
import json
import os
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from broker.door.client import call_running
from broker.errors import BrokerError
from broker.home import Home
from cli import binding_options, output, prompts, secret_views
from cli.admin import Admin, ask
from cli.binding_options import Options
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
@binding_options.taken_by
def set_secret(
    context: typer.Context,
    name: Name,
    *,
    kind: Annotated[
        str | None, typer.Option(help="token (the default), aws, oauth, github-app, ssh-key or postgres.")
    ] = None,
    options: Options,
    yes: Yes = False,
) -> None:
    """Store a secret, or a new version of one. The value comes from a hidden prompt or stdin.

    aws: the JSON that `aws configure export-credentials` prints.

    oauth: JSON with "refresh_token", "client_secret" or both, or a client secret alone.

    github-app and ssh-key: the private key's file. postgres: the URL, with its password.
    """
    if context.args or "=" in name:
        raise BrokerError(
            "a value is never an argument, where others could see it; type it at the prompt or pipe it in"
        )
    # A program that pipes the value in may want the terminal first, for a prompt of its own.
    piped = None if sys.stdin.isatty() else prompts.value(name)
    earlier = _to_set(name, yes)
    name, kind = earlier["name"], kind or earlier.get("kind")
    binding = options.changes(kind, secret_views.hosts_of(earlier), yes)
    admin = Admin.proven(context)
    typed = prompts.value(name) if piped is None else piped
    if kind in ("ssh-key", "github-app"):
        from cli import ssh_keys  # Slow to import.

        typed = ssh_keys.unlocked(typed, "the key")
    value = base64.b64encode(typed).decode()
    secret = admin.post("/secrets/set", {"name": name, "kind": kind, "binding": binding, "value": value})
    output.say(f"Stored {name}, version {secret['version']}.", secret_views.next_step(secret))


@app.command()
@binding_options.taken_by
def bind(
    context: typer.Context,
    name: Name,
    *,
    options: Options,
    reset: Annotated[bool, typer.Option("--reset", help="Start from the default binding.")] = False,
    forget_approvals: Annotated[
        bool, typer.Option("--forget-approvals", help="Take back each lasting yes to an env file.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Change where a secret may go, and its limits. Each option replaces its part of the binding, at once."""
    if options == Options() and not (reset or forget_approvals):
        raise BrokerError("say what to change, such as --host, --expires or --reset; --help lists all")
    secret = _meant(name)
    binding = options.changes(secret.get("kind"), secret_views.hosts_of(secret), yes)
    binding["consents"] = [] if forget_approvals else None
    wanted = {"name": secret["name"], "binding": binding, "reset": reset}
    secret_views.show(Admin.proven(context).post("/secrets/bind", wanted))


@app.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets and where they may go."""
    secrets = ask("secrets")
    if as_json:
        output.print_json(secrets)
    elif secrets:
        secret_views.table(secrets)
    else:
        output.say("No secrets yet. Add one with `fb secret set NAME --host HOST`.")


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show all about a secret but its value."""
    secret = _meant(name)
    if as_json:
        output.print_json(secret)
    else:
        secret_views.show(secret)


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
    name.encode()  # Fails here on text that is not UTF-8, which `ask` would turn into another name.
    [named] = ask("secrets", name)
    if named.get("project") in (None, here := _project()):
        return dict(named)
    own = (one for one in ask("secrets") if (one.get("project"), one.get("variable")) == (here, name))
    return dict(min(own, key=lambda one: one["source"] != ".env", default=named))


def _to_set(name: str, yes: bool) -> dict[str, Any]:
    try:
        secret = _meant(name)
    except BrokerError:  # It is new, or the vault is locked until the proof.
        return {"name": name}
    if secret.get("project") not in (None, _project()):
        output.confirm(f"{name} belongs to the project {secret['project']}. Replace its value?", yes)
    return secret


def _project() -> str:
    from broker.importing.projects import place_of_folder  # It brings YAML and the rules with it.

    return place_of_folder(os.getcwd(), os.path.expanduser("~")).project
