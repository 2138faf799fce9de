"""fb thread"""

import time
from typing import Annotated, Any, Literal

import typer

from broker.door.client import call
from broker.home import Home
from cli import output
from cli.admin import Admin, ask
from cli.output import AsJson, Yes

app = typer.Typer(
    name="thread", help="Run an agent behind a kernel lock, with its own home.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME")]
_STOP_SECONDS = 5


def _repeatable(*spellings: str, metavar: str, text: str) -> Any:
    return typer.Option(*spellings, metavar=metavar, help=f"{text} Repeat for several.")


def _for_ci(*spellings: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(*spellings, metavar=metavar, help=text, rich_help_panel="For CI")


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND")],
    name: Annotated[str | None, typer.Option(help="By default, after the current folder.")] = None,
    folder: Annotated[
        list[str] | None, _repeatable(metavar="DIR", text="A writable folder; by default the current one.")
    ] = None,
    read: Annotated[list[str] | None, _repeatable(metavar="DIR", text="A read-only folder.")] = None,
    secret: Annotated[
        list[str] | None, _repeatable("--secret", "-s", metavar="NAME", text="A secret for the whole thread.")
    ] = None,
    publish: Annotated[list[int] | None, _repeatable(metavar="PORT", text="Show a port to the host.")] = None,
    reach: Annotated[
        list[str] | None, _repeatable(metavar="HOST:PORT", text="Open a private service.")
    ] = None,
    env: Annotated[list[str] | None, _repeatable(metavar="NAME", text="Pass in one more variable.")] = None,
    net: Annotated[
        Literal["open", "strict"], typer.Option(help="strict: only hosts that are bound or allowed.")
    ] = "open",
    trust_all: Annotated[
        bool, typer.Option("--trust-all", help="Ask nothing about tools. Denies hold.")
    ] = False,
    trust_tools: Annotated[str | None, typer.Option(metavar="LIST", help="Such as shell,write.")] = None,
    no_interactive: Annotated[
        bool, typer.Option("--no-interactive", help="Refuse at once what would ask.")
    ] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Forget the remembered options first.")] = False,
    ephemeral: Annotated[
        bool, _for_ci("--ephemeral", text="Use a vault in memory, and refuse every ask.")
    ] = False,
    from_env: Annotated[
        list[str] | None,
        _for_ci(metavar="NAME[@HOST]", text="Make this variable a secret; aws for the AWS key."),
    ] = None,
    policy: Annotated[str | None, _for_ci(metavar="FILE", text="Rules, beside the shipped ones.")] = None,
    config: Annotated[
        list[str] | None, _for_ci(metavar="KEY=VALUE", text="A setting of `fb config`.")
    ] = None,
    audit_file: Annotated[str | None, _for_ci(metavar="FILE", text="Where the audit log goes.")] = None,
    fail_on_refusal: Annotated[
        bool, _for_ci("--fail-on-refusal", text="Exit with 126 if anything was refused.")
    ] = False,
) -> None:
    """Run a command that sees only its folders and holds no secret.

    Options are remembered for the repository, so the next time the command alone is enough.
    """
    # Declared for --help and completion alone: cli.entry hands real calls to cli.thread_run.


@app.command("list")
def list_threads(as_json: AsJson = False) -> None:
    """List the threads, running or not."""
    threads = ask("threads")
    if as_json:
        output.print_json(threads)
    elif threads:
        rows = (
            (one["name"], _state(one), ", ".join(one["folders"]), ", ".join(one["secrets"]))
            for one in threads
        )
        output.table(("NAME", "STATE", "FOLDERS", "SECRETS"), rows)
    else:
        output.say("No threads yet. Start one in a project with `fb thread run COMMAND`.")


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show what a thread is given."""
    [thread] = ask("threads", name)
    if as_json:
        output.print_json(thread)
        return
    output.facts(
        {
            "Name": name,
            "State": _state(thread),
            "Writes": ", ".join(thread["folders"]),
            "Reads": ", ".join(thread["reads"]),
            "Secrets": ", ".join(thread.get("lent", thread["secrets"])),
            "Variables": ", ".join(thread["variables"]),
            "Publishes": ", ".join(map(str, thread["publish"])),
            "Reaches": ", ".join(thread["reach"]),
            "Network": "strict" if thread["strict"] else "public addresses",
            "Trusts": "all tools" if thread["trust_all"] else ", ".join(thread["trust_tools"]),
            "Settings": f"version {thread['settings_version']}" if thread["running"] else None,
        }
    )


@app.command()
def stop(name: Name) -> None:
    """Take a thread's secrets and network away at once, and end its processes."""
    [thread] = ask("threads", name)
    call(Home.from_environment(), "thread-stop", name.encode(errors="replace"))
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline and _is_alive(thread["pid"]):
        time.sleep(0.02)
    output.say(f"Stopped {name}.")


@app.command()
def reload(context: typer.Context, name: Name) -> None:
    """Give a running thread today's rules. New denies reach it without this."""
    ask("threads", name)
    thread = Admin.proven(context).post("/threads/reload", name=name)
    output.say(f"{name} now has version {thread['settings_version']} of the settings.")


@app.command()
def rm(context: typer.Context, name: Name, yes: Yes = False) -> None:
    """Delete a thread's private home, notes, board and remembered options. Its folders stay."""
    ask("threads", name)
    output.confirm(f"Delete the home, notes and board of {name}?", yes)
    Admin.proven(context).post("/threads/remove", name=name)
    output.say(f"Removed {name}.")


def _state(thread: dict[str, Any]) -> str:
    return (
        f"runs {thread['program']} since {output.moment(thread['since'])}" if thread["running"] else "stopped"
    )


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
