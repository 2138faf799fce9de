"""fb broker"""

import json
import os
from typing import Annotated, Any

import typer

from broker import launch
from broker.door.client import NotRunning, call_running
from broker.home import Home
from broker.serving import Serving
from cli import output
from cli.output import AsJson

app = typer.Typer(name="broker", help="The daemon. It starts by itself on first use.", no_args_is_help=True)


def current_status(home: Home) -> dict[str, Any]:
    try:
        return dict(json.loads(call_running(home, "status")[0]))
    except NotRunning:
        return {"running": False, "pid": None}


@app.command()
def start() -> None:
    """Start the broker in the background."""
    launch.ensure_running(Home.from_environment())
    status()


@app.command()
def stop() -> None:
    """Stop the broker, once requests and tunnels under way have finished (10 s at most)."""
    home = Home.from_environment()
    home.require_outside_thread()
    was_running = False
    if os.path.exists(home.run):
        with launch.stopped(home) as was_running:
            pass
    output.say("Stopped." if was_running else "The broker is not running.")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show whether the broker runs. This does not start it."""
    found = current_status(Home.from_environment())
    if as_json:
        output.print_json(found)
    elif found["running"]:
        state = "locked" if found["locked"] else f"unlocked, {output.counted(found['leases'], 'lease')}"
        output.say(f"The broker {found['version']} runs as process {found['pid']}: {state}.")
    else:
        output.say("The broker is not running. It starts on first use.")


@app.command()
def serve(
    context: typer.Context,
    listen: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Serve devices at HOST:PORT or unix:PATH. Repeat for several."),
    ] = None,
    status_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics.")
    ] = "",
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take over from a running broker. --listen implies it.")
    ] = False,
) -> None:
    """Run the broker in the foreground, as a service manager wants it. `fb --key-file` opens the vault."""
    key_file = context.find_root().params.get("key_file") or ""
    notify_socket = os.environ.get("NOTIFY_SOCKET", "")
    serving = Serving(
        listen or (), status_listen, str(key_file), json_logs, replace or bool(listen), notify_socket
    )
    command = launch.daemon_command(serving.to_argument())
    os.execve(command[0], command, launch.daemon_environment(Home.from_environment()))
