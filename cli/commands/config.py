"""fb config"""

import sys
import tomllib
from pathlib import Path
from typing import Annotated

import typer

from broker.errors import BrokerError
from cli import output
from cli.admin import Admin
from cli.output import AsJson

app = typer.Typer(
    name="config", help="How the broker reaches servers, and how much it logs.", no_args_is_help=True
)

Key = Annotated[str, typer.Argument(help="As `fb config get` lists them.")]


@app.command()
def get(key: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """Show one setting, or all."""
    settings = Admin().get("/config")
    if key is not None and key not in settings:
        raise BrokerError(f"there is no setting {key!r}; the settings are {', '.join(settings)}")
    if as_json:
        output.print_json({key: settings[key]} if key else settings)
    elif key:
        output.say(*settings[key].splitlines())
    else:
        if count := settings["upstream-ca"].count("BEGIN"):
            settings["upstream-ca"] = output.counted(count, "certificate")
        if settings["providers"]:
            settings["providers"] = ", ".join(tomllib.loads(settings["providers"]))
        output.table(("SETTING", "VALUE"), ((name, value or "-") for name, value in settings.items()))


@app.command("set")
def set_setting(
    context: typer.Context,
    key: Key,
    value: Annotated[
        str, typer.Argument(help="For upstream-ca and providers, a file. `-` reads the value from stdin.")
    ],
) -> None:
    """Change a setting, at once."""
    if value == "-":
        value = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").strip()
    elif key in ("upstream-ca", "providers") and value:
        # The content goes into the vault: a path would leave the choice to whoever can write that file.
        value = Path(value).read_text("utf-8-sig", errors="replace") or "an empty file"
    Admin.proven(context).post("/config", {"key": key, "value": value})
    output.say(f"Set {key}.")


@app.command()
def unset(context: typer.Context, key: Key) -> None:
    """Go back to a setting's default."""
    Admin.proven(context).post("/config", {"key": key, "value": ""})
    output.say(f"{key} has its default again.")
