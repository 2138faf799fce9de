"""fb secret rotate"""

import json
import sys
from typing import Annotated, Any

import typer

from broker.errors import BrokerError
from broker.notices import tell
from cli import output
from cli.admin import Admin, ask
from cli.output import Yes

app = typer.Typer()


@app.command()
def rotate(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Rotate all that fb can, and list the steps for the rest.")
    ] = False,
    profile: Annotated[
        str | None, typer.Option(metavar="P", help="For aws: whose key, if the profiles have several.")
    ] = None,
    discard: Annotated[
        str | None,
        typer.Option(
            metavar="KEY_ID", help="For aws: delete this key, which a cut-off rotation left behind."
        ),
    ] = None,
    yes: Yes = False,
) -> None:
    """Replace a credential at its provider and delete the old one. If it is cut off, run it again."""
    if everything == bool(name) or (everything and (profile or discard)):
        raise BrokerError("give a secret's NAME, or --all alone")
    if name is None:
        _rotate_all(Admin.proven(context), yes)
        return
    [secret] = ask("secrets", name)
    if "problem" in secret:
        raise BrokerError(secret["problem"])
    if secret["kind"] != "aws" and (profile or discard):
        raise BrokerError("--profile and --discard are for aws secrets")
    _rotate(Admin.proven(context), secret, profile, discard)


def _rotate_all(admin: Admin, yes: bool) -> None:
    """One that fails does not stop the others."""
    plan = admin.get("/secrets/rotation")
    jobs, failed = [(secret, job) for secret in plan for job in secret["jobs"]], []
    if jobs:
        output.table(("NAME", "FB REPLACES"), ((secret["name"], job["what"]) for secret, job in jobs))
        output.confirm("Rotate these? Any copy of them outside fb stops working.", yes)
    else:
        output.say("There is nothing that fb can rotate by itself.")
    for secret, job in jobs:
        output.say("", f"{secret['name']}:")
        try:
            _rotate(admin, secret, job["profile"], None)
        except BrokerError as error:
            sys.stdout.flush()
            tell(str(error))
            failed.append(secret["name"])
    if manual := [f"  {secret['name']}: {secret['manual']}" for secret in plan if secret["manual"]]:
        output.say("", "To do by hand:", *manual)
    if failed:
        sys.stdout.flush()
        raise BrokerError(f"not rotated: {', '.join(dict.fromkeys(failed))}")


def _rotate(admin: Admin, secret: dict[str, Any], profile: str | None, discard: str | None) -> None:
    """Each route answers in JSON lines: a `step` for each thing done, and perhaps an `error`."""
    route = "/aws/rotate" if secret["kind"] == "aws" else "/secrets/rotate"
    wanted = {"name": secret["name"], "profile": profile, "discard": discard}
    with admin.stream("POST", route, json=wanted) as reply:
        for line in map(json.loads, reply.iter_lines()):
            if "error" in line:
                raise BrokerError(line["error"])
            if "step" in line:
                output.say(line["step"])
                sys.stdout.flush()
