"""fb secret rotate"""

import json
import sys
from typing import Annotated

import typer

from broker.errors import BrokerError
from cli import output
from cli.admin import Admin, ask

app = typer.Typer()

# By kind. Each route streams JSON lines: a `step` for each thing done, then `done` or an `error`.
_ROUTES = {"aws": "/aws/rotate"}


@app.command()
def rotate(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    profile: Annotated[
        str | None, typer.Option(metavar="P", help="For aws: whose key, if the profiles have several.")
    ] = None,
    discard: Annotated[
        str | None,
        typer.Option(
            metavar="KEY_ID", help="For aws: delete this key, which a cut-off rotation left behind."
        ),
    ] = None,
) -> None:
    """Replace a credential at its provider and delete the old one. If it is cut off, run it again."""
    [secret] = ask("secrets", name)
    if secret.get("kind") not in _ROUTES:
        advice = f"make a new one at its provider, then run `fb secret set {name}`"
        raise BrokerError(secret.get("problem") or f"fb cannot rotate a {secret['kind']} secret; {advice}")
    _follow(Admin.proven(context), _ROUTES[secret["kind"]], name=name, profile=profile, discard=discard)


def _follow(admin: Admin, route: str, **wanted: str | None) -> None:
    with admin.stream("POST", route, json=wanted) as reply:
        for line in map(json.loads, reply.iter_lines()):
            if "error" in line:
                raise BrokerError(line["error"])
            if "step" in line:
                output.say(line["step"])
                sys.stdout.flush()
