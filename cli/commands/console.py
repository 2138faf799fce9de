"""fb console"""

import os
import subprocess
import sys
from typing import Annotated

import typer

from cli import output
from cli.admin import Admin

app = typer.Typer()


@app.command()
def console(
    context: typer.Context,
    browser: Annotated[bool, typer.Option(help="Open it in the browser.")] = True,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The loopback port; by default a free one.")
    ] = None,
    idle: Annotated[
        int, typer.Option(min=1, max=24 * 60, metavar="MINUTES", help="Log out after this long untouched.")
    ] = 60,
) -> None:
    """Answer approvals and see what agents did, in a browser."""
    wanted = {"cwd": os.getcwd(), "port": port or 0, "idle_seconds": idle * 60}
    opened = Admin.proven(context).post("/console", wanted)
    address, code = opened["address"], opened["code"]
    output.say(f"{address}#code={code}")
    how = f"Type {code} into the page that opens, or paste" if browser else "Paste"
    lasts = f"It works once, within {opened['code_seconds'] // 60} minutes."
    print(f"{how} this address into a browser. {lasts}", file=sys.stderr)
    if browser:
        _open(address)  # Without the code: any process can read a browser's arguments.


def _open(address: str) -> None:
    """Apart from this terminal, which a text browser would take over and a graphical one would litter."""
    nowhere = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", address]
    subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
