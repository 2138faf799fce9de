"""fb secret import"""

from typing import Annotated

import typer

from broker.errors import BrokerError
from cli.output import Yes

app = typer.Typer()


@app.command("import")
def import_secrets(
    context: typer.Context,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="An env file, or a JSON or YAML map.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Leave fb://NAME references in place of the values.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Put the values back into FILE.")] = False,
    discover: Annotated[
        bool, typer.Option("--discover", help="Look in the home folder's settings, and below this folder.")
    ] = False,
    aws_profile: Annotated[
        list[str] | None, typer.Option(metavar="PROFILE", help="An AWS profile. Repeat for several.")
    ] = None,
    from_command: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="A shell command that prints a value, or an env file."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="For --from-command and --aws-profile.")
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="[VARIABLE=]HOST", help="Where a secret may be sent. Repeat for several."),
    ] = None,
    header: Annotated[
        str | None, typer.Option(metavar="NAME", help="For --from-command: the header that carries it.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Move secrets into the vault: from a file, an AWS profile, another manager, or the usual places."""
    from cli.importing import flows  # Slow to import.

    if from_command is not None and name is None:
        file, name = None, file  # `import NAME --from-command ...` reads as `set NAME` does.
    given = {"--replace": replace, "--undo": undo, "--name": name, "--host": host, "--header": header}

    def accept(mode: str, *options: str) -> None:
        if other := next(
            (option for option, value in given.items() if value and option not in options), None
        ):
            raise BrokerError(f"{other} does not go with {mode}")

    if sum(map(bool, (file, discover, aws_profile, from_command))) != 1:
        raise BrokerError("give one of FILE, --discover, --aws-profile PROFILE and --from-command COMMAND")
    if file and undo:
        accept("--undo", "--undo")
        flows.undo(context, file, yes)
    elif file:
        accept("a file", "--replace", "--host")
        flows.from_file(context, file, host or [], replace, yes)
    elif from_command:
        accept("--from-command", "--name", "--host", "--header")
        flows.from_command(context, from_command, name, {"hosts": host, "header": header}, yes)
    elif aws_profile:
        accept("--aws-profile", "--name")
        flows.from_aws(context, aws_profile, name, yes)
    else:
        accept("--discover", "--replace")
        flows.discover(context, replace, yes)
