"""fb tools"""

from typing import Annotated, Literal

import typer

from cli import output
from cli.admin import Admin, ask
from cli.commands.policy import report_change
from cli.output import AsJson

app = typer.Typer(name="tools")

Tools = Annotated[
    list[str], typer.Argument(metavar="TOOL...", help="shell, read, write, delete, notebook, browser, mcp")
]


@app.callback(invoke_without_command=True)
def list_tools(context: typer.Context, as_json: AsJson = False) -> None:
    """See and change which tools run unasked. Deny and ask rules hold either way."""
    if context.invoked_subcommand:
        return
    settings = ask("rules")
    if as_json:
        output.print_json({name: settings[name] for name in ("version", "tools", "switches")})
        return
    rows = (
        (t["tool"], "trusted" if t["trusted"] else "per-request", t["unasked"]) for t in settings["tools"]
    )
    output.table(("TOOL", "STATUS", "RUNS UNASKED"), rows)
    for state, on in (("on", True), ("off", False)):
        names = [name for name, value in settings["switches"].items() if value is on]
        output.say(f"Switches {state}: {', '.join(names) or 'none'}")


def _change(context: typer.Context, change: str, tools: list[str]) -> None:
    names = [name for listed in tools for name in listed.split(",")]
    report_change(Admin.proven(context).post("/policy/tools", {"change": change, "tools": names}))


@app.command()
def trust(context: typer.Context, tools: Tools) -> None:
    """Let these tools run unasked."""
    _change(context, "trust", tools)


@app.command()
def untrust(context: typer.Context, tools: Tools) -> None:
    """Ask about these tools again."""
    _change(context, "untrust", tools)
    for tool in sorted({"read", "write"} & set(",".join(tools).split(","))):
        output.say(f"In the workspace, {tool} stays unasked. To change that: fb policy ask {tool} '*'")


@app.command("trust-all")
def trust_all(context: typer.Context) -> None:
    """Ask nothing about tools inside a thread. Outside one, this changes nothing."""
    _change(context, "trust-all", [])
    output.say("This holds only inside `fb thread run`. Denies, and questions about secrets and hosts, stay.")


@app.command()
def reset(context: typer.Context) -> None:
    """Trust each tool as much as when fb was new. Narrower rules stay."""
    _change(context, "reset", [])


@app.command()
def switch(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="As `fb tools` lists them, such as delete-files.")],
    state: Literal["on", "off"],
) -> None:
    """Turn an auto-approve switch on or off."""
    report_change(Admin.proven(context).post("/policy/switch", {"name": name, "on": state == "on"}))
