"""The full command line."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from broker import VERSION
from broker.errors import FAILED, BrokerError
from cli.commands import (
    approvals,
    audit,
    broker,
    config,
    console,
    desk,
    device,
    doctor,
    hook,
    key,
    policy,
    report,
    secret,
    thread,
    tools,
    vault,
)
from vault.errors import VaultError

_USAGE_ERROR = 2

app = typer.Typer(
    name="fb",
    help="A vault and credential broker: agents use your secrets and never hold them.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (
    vault,
    doctor,
    secret,
    thread,
    desk,
    policy,
    tools,
    approvals,
    console,
    report,
    hook,
    audit,
    key,
    config,
    device,
    broker,
):
    app.add_typer(group.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fb {VERSION}")
        raise typer.Exit


@app.callback()
def options(
    key_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Prove the admin with this key file. With `init`, create it."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str]) -> None:
    try:
        app(arguments, prog_name="fb")
    except VaultError as error:
        raise BrokerError(str(error)) from None
    except SystemExit as leaving:
        # Small statuses belong to the commands that fb runs.
        sys.exit(FAILED if leaving.code in (1, _USAGE_ERROR) else leaving.code)
