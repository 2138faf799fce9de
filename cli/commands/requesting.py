"""fb secret request, requests and fulfil"""

import base64
import os
from typing import Annotated, Any

import typer

from broker.door import wire
from broker.door.client import call
from broker.errors import BrokerError
from broker.home import Home
from broker.notices import tell
from cli import output, prompts
from cli.admin import Admin
from cli.output import AsJson, Yes

app = typer.Typer()

_AS_LONG_AS_ALLOWED = 99_999


@app.command()
def request(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    why: Annotated[str, typer.Option(metavar="TEXT", help="What it is needed for.")],
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="Where it would be sent. Repeat for several."),
    ] = None,
    wait: Annotated[bool, typer.Option(help="Wait a while for the answer.")] = True,
) -> None:
    """Ask a person for a credential. They enter it elsewhere, so it never passes through the agent."""
    words = (os.getcwd(), name, why, *(host or ()))
    patience = wire.patience(True, _AS_LONG_AS_ALLOWED if wait else 0)
    if wait:
        tell("waiting for a person to run `fb secret fulfil`")
    call(Home.from_environment(), "secret-request", patience, *map(os.fsencode, words))
    output.say(f"{name} is ready. Use it with `fb secret run -s {name} COMMAND`.")


@app.command()
def requests(as_json: AsJson = False) -> None:
    """List the credentials that agents have asked for."""
    waiting = Admin().get("/threads/requests")
    if as_json:
        output.print_json(waiting)
    elif waiting:
        rows = ((one["id"], one["name"], _asker(one), one["why"]) for one in waiting)
        output.table(("ID", "NAME", "FROM", "WHY"), rows)
    else:
        output.say("No agent has asked for a secret.")


@app.command()
def fulfil(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Or a request's id.")] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="In place of the hosts that the agent named."),
    ] = None,
    header: Annotated[str | None, typer.Option(metavar="NAME", help="The header that carries it.")] = None,
    refuse: Annotated[bool, typer.Option("--refuse", help="Turn the request down.")] = False,
    yes: Yes = False,
) -> None:
    """Answer an agent's request: enter the secret if it is new, and lend it to the agent's thread."""
    admin = Admin()
    asked = _chosen(admin.get("/threads/requests"), name)
    name = asked["name"]
    output.say(f"{_asker(asked)} asks for {name}: {asked['why']}")
    if asked["exists"] and (host or header):
        raise BrokerError(f"{name} exists already; `fb secret bind {name}` changes where it goes")
    hosts = host or asked["goes_to"]
    if not refuse:
        where = f"be sent to {', '.join(hosts)}" if hosts else "have no host, so each use will ask"
        output.confirm(f"Lend it {name}?" if asked["exists"] else f"{name} will {where}. Go on?", yes)
    admin.prove_for(context)
    if not (refuse or asked["exists"]):
        value = base64.b64encode(prompts.value(name)).decode()
        admin.post(
            "/secrets/set", {"name": name, "binding": {"hosts": hosts, "header": header}, "value": value}
        )
    admin.post("/threads/requests/answer", request_id=asked["id"], grant=not refuse)
    output.say("Refused." if refuse else f"{_asker(asked)} can use {name} now.")


def _chosen(waiting: list[dict[str, Any]], name: str | None) -> dict[str, Any]:
    found = [one for one in waiting if name in (None, one["name"], one["id"])]
    if not found:
        raise BrokerError(f"no agent is waiting for {name or 'a secret'}")
    if len(found) > 1:
        raise BrokerError("several requests are waiting; give the id that `fb secret requests` shows")
    return found[0]


def _asker(asked: dict[str, Any]) -> str:
    return f"Thread {asked['thread']}" if asked["thread"] else f"An agent in {asked['cwd']}"
