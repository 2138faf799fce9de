"""fb approvals"""

import sys
import threading
from functools import partial
from queue import Queue
from typing import Annotated, Any, Literal

import typer

from broker.errors import BrokerError
from cli import asking, output
from cli.admin import Admin
from cli.output import AsJson

app = typer.Typer(name="approvals")

Id = Annotated[str, typer.Argument(metavar="ID")]


@app.callback(invoke_without_command=True)
def list_pending(context: typer.Context, as_json: AsJson = False) -> None:
    """List and answer the questions that wait for a person."""
    if context.invoked_subcommand:
        return
    pending = Admin().get("/approvals")["pending"]
    if as_json:
        output.print_json(pending)
    elif pending:
        rows = (
            (one["id"], output.moment(one["asked"]), asking.asker(one), one["action"][:300])
            for one in pending
        )
        output.table(("ID", "ASKED", "WHO", "WANTS TO"), rows)
    else:
        output.say("Nothing is waiting. `fb approvals watch` asks you as questions come.")


@app.command()
def allow(
    context: typer.Context,
    approval_id: Id,
    scope: Annotated[
        str | None, typer.Option(help="More than once: a scope as the picker names it, or its first word.")
    ] = None,
    duration: Annotated[
        Literal["hour", "thread", "always"], typer.Option("--for", help="How long a scope lasts.")
    ] = "hour",
) -> None:
    """Allow one waiting action, once or for a scope."""
    admin = Admin()
    approval = _announce(admin, approval_id)
    labels = [tier["label"] for tier in approval["tiers"] if scope and tier["label"].startswith(scope)]
    admin.prove_for(context)
    answer = {"id": approval_id, "allow": True, "tier": labels[0] if labels else scope, "duration": duration}
    admin.post("/approvals/answer", answer)
    output.say("Allowed.")


@app.command()
def deny(context: typer.Context, approval_id: Id) -> None:
    """Refuse one waiting action."""
    admin = Admin()
    _announce(admin, approval_id)
    admin.prove_for(context)
    admin.post("/approvals/answer", {"id": approval_id, "allow": False})
    output.say("Denied.")


@app.command()
def watch(context: typer.Context) -> None:
    """Answer questions as they come, until Ctrl-C. Run it in a terminal that no agent uses."""
    if not sys.stdin.isatty():
        raise BrokerError("`fb approvals watch` needs a terminal; scripts use `fb approvals --json`")
    admin = Admin.proven(context)
    feed = _Feed(admin)
    output.say("Waiting for questions. Ctrl-C leaves.")
    seen: set[str] = set()
    while True:
        approval = feed.next_unseen(seen)
        seen.add(approval["id"])
        answer = asking.choose_answer(approval, partial(feed.has, approval["id"]))
        if answer and feed.has(approval["id"]):
            admin.post("/approvals/answer", answer)
            output.say("  Allowed." if answer["allow"] else "  Denied.")
        else:
            output.say("  Left waiting." if feed.has(approval["id"]) else "  Answered elsewhere.")


class _Feed:
    """Polls on a thread of its own, so that the broker knows of the watcher while a person reads."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._pending: list[dict[str, Any]] = []
        self._news: Queue[BrokerError | None] = Queue()
        threading.Thread(target=self._poll, daemon=True).start()

    def has(self, approval_id: str) -> bool:
        return any(one["id"] == approval_id for one in self._pending)

    def next_unseen(self, seen: set[str]) -> dict[str, Any]:
        while not (unseen := [one for one in self._pending if one["id"] not in seen]):
            if failure := self._news.get():
                raise failure
        return unseen[0]

    def _poll(self) -> None:
        revision = -1
        try:
            while True:
                queue = self._admin.get("/approvals/watch", revision=revision)
                revision, self._pending = queue["revision"], queue["pending"]
                self._news.put(None)
        except BrokerError as error:
            self._pending = []
            self._news.put(error)


def _announce(admin: Admin, approval_id: str) -> dict[str, Any]:
    """An agent may have passed on the id, so the person sees what it stands for before proving anything."""
    for approval in admin.get("/approvals")["pending"]:
        if approval["id"] == approval_id:
            asking.show(approval)
            return dict(approval)
    raise BrokerError(f"no approval {approval_id} is waiting; `fb approvals` lists those that are")
