"""fb device, fb login and fb logout"""

import os
import pwd
from pathlib import Path
from typing import Annotated, Any

import typer

from broker.errors import BrokerError
from broker.home import Home
from cli import output, prompts
from cli.admin import Admin
from cli.files import read_text
from cli.output import AsJson, Yes

app = typer.Typer()
device = typer.Typer(
    name="device", help="The machines and OS users that this broker serves.", no_args_is_help=True
)
app.add_typer(device)

Name = Annotated[str, typer.Argument(metavar="NAME")]
Secrets = Annotated[
    list[str] | None,
    typer.Option(
        "--secret", "-s", metavar="NAME", help="A secret that it may use, or a glob. Repeat for several."
    ),
]
Rules = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Denies and asks for it, beside the team's rules.")
]
Days = Annotated[float | None, typer.Option(help="How long from now its credential lasts. At first, 90.")]


@device.command()
def add(
    context: typer.Context,
    name: Name,
    user: Annotated[
        str | None, typer.Option(help="Whose it is, for the records. By default, its name.")
    ] = None,
    os_user: Annotated[
        str | None,
        typer.Option(metavar="USER", help="A user of this machine, by name or uid. Needs no code."),
    ] = None,
    secret: Secrets = None,
    rules: Rules = None,
    days: Days = None,
    as_json: AsJson = False,
) -> None:
    """Invite a device. Prints the one-time code for `fb login`."""
    whose = {"user": user or name, "uid": None if os_user is None else _uid(os_user)}
    added = Admin.proven(context).post("/devices/add", _terms(name, secret, rules, days) | whose)
    if as_json:
        output.print_json(added)
        return
    usable = ", ".join(added["secrets"]) or "no secret"
    output.say(f"{name} may use {usable} until {output.moment(added['expires'])}.")
    if added["code"]:
        output.say("On that machine, run `fb login URL` within an hour, and enter this code:", added["code"])
    else:
        output.say(f"As {os_user}, run `fb login unix:PATH`, with the socket that this broker listens on.")


@device.command("set")
def change(
    context: typer.Context, name: Name, secret: Secrets = None, rules: Rules = None, days: Days = None
) -> None:
    """Change what a device may use, or for how long. Each option replaces its part, at once."""
    if secret is None and rules is None and days is None:
        raise BrokerError("say what to change: -s, --rules or --days")
    Admin.proven(context).post("/devices/set", _terms(name, secret, rules, days))
    output.say(f"Changed {name}.")


@device.command("list")
def list_devices(as_json: AsJson = False) -> None:
    """List the devices."""
    devices = Admin().get("/devices")
    if as_json:
        output.print_json(devices)
    elif devices:
        rows = (
            (one["name"], one["user"], one["state"], output.moment(one["expires"]), ", ".join(one["secrets"]))
            for one in devices
        )
        output.table(("NAME", "USER", "STATE", "EXPIRES", "SECRETS"), rows)
    else:
        output.say("No devices yet. Invite one with `fb device add NAME -s SECRET`.")


@device.command()
def rm(context: typer.Context, name: Name, yes: Yes = False) -> None:
    """Revoke a device, on every replica and open connection."""
    output.confirm(f"Revoke {name}?", yes)
    Admin.proven(context).post("/devices/remove", {"name": name})
    output.say(f"Revoked {name}.")


@app.command()
def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="https://HOST:PORT, or unix:PATH.")],
) -> None:
    """Use a team or system broker. The code comes from a hidden prompt or stdin."""
    from broker.team import joining

    if url.startswith("unix:"):
        url, code = f"unix:{os.path.abspath(url.removeprefix('unix:'))}", ""
    else:
        code = prompts.value("the enrolment code").decode("utf-8-sig", errors="replace")
    welcome = joining.join(Home.from_environment(), url, code)
    output.say(
        f"Logged in as {welcome.user} on {welcome.device}, until {output.moment(welcome.expires)}.",
        "`fb secret list` shows what you can use.",
    )


@app.command()
def logout() -> None:
    """Forget this machine's credential. Its threads' homes and notes stay."""
    from broker.team import joining

    joining.leave(Home.from_environment())
    output.say("Logged out. To revoke the credential too, an admin runs `fb device rm`.")


def _terms(name: str, secrets: list[str] | None, rules: Path | None, days: float | None) -> dict[str, Any]:
    return {"name": name, "secrets": secrets, "rules": rules and read_text(rules), "days": days}


def _uid(user: str) -> int:
    try:
        return int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid
    except KeyError:
        raise BrokerError(f"this machine has no user {user}") from None
