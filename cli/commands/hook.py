"""fb hook"""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from broker.home import Home
from cli import output
from cli.admin import Admin

app = typer.Typer(name="hook", help="Let a coding agent ask fb before each tool call.", no_args_is_help=True)

Agent = Literal["claude", "codex", "kiro"]


@app.command()
def install(agent: Agent) -> None:
    """Add fb's hooks to the agent's user settings. Nothing else there changes."""
    from broker.agents.known import adapter_named

    adapter = adapter_named(agent)
    command = shlex.join([os.path.abspath(sys.argv[0]), "hook", agent, *adapter.hook_options])
    _set_hooks(agent, command, "Added fb's hooks to")
    output.say(*filter(None, [adapter.after_install]))
    if not os.path.exists(Home.from_environment().vault):
        output.say("There is no vault yet, so every tool call is refused until you run `fb init`.")


@app.command()
def uninstall(context: typer.Context, agent: Agent) -> None:
    """Take fb's hooks out of the agent's user settings."""
    Admin.proven(context)  # Without its hooks, an agent is no longer held to the rules.
    _set_hooks(agent, None, "Took fb's hooks out of")


def _set_hooks(agent: str, command: str | None, done: str) -> None:
    from broker.agents.installing import set_hooks
    from broker.agents.known import adapter_named

    adapter = adapter_named(agent)
    folder = Path(os.environ.get(adapter.folder_variable) or Path.home() / adapter.folder)
    changed = set_hooks(adapter, folder, command)
    output.say(*[f"{done} {path}." for path in changed] or ["Nothing to change."])


def _add_hook_command(agent: str) -> None:
    @app.command(agent, help=f"Answer one hook call of {agent}, read from stdin. Any failure exits with 2.")
    def answer(
        no_interactive: Annotated[
            bool, typer.Option("--no-interactive", help="Refuse an ask at once.")
        ] = False,
        timeout: Annotated[
            int | None, typer.Option(help="After how many seconds the agent stops waiting.")
        ] = None,
        project: Annotated[
            Path | None, typer.Option(help="The agent's project, in place of the folder that a call names.")
        ] = None,
    ) -> None:
        """Declared for --help and completion alone: cli.entry hands real calls to cli.hook."""


for _agent in ("claude", "codex", "kiro"):
    _add_hook_command(_agent)
