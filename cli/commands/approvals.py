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
        Literal["hour", "thread", "always"] | None,
        typer.Option("--for", help="How long a scope lasts; by default an hour. Alone, the narrowest scope."),
    ] = None,
) -> None:
    """Allow one waiting action, once or for a scope."""
    admin = Admin()
    approval = _announce(admin, approval_id)
    answer = {"id": approval_id, "allow": True}
    if scope or duration:
        tier = _tier_named(approval, scope or "")
        asking.put_lines(f"  {asking.offer(tier)}")
        answer |= {"tier": tier["label"], "duration": duration or "hour"}
    admin.prove_for(context)
    if approval["code_for"]:  # Last, since a code lasts half a minute.
        answer["code"] = asking.read_code()
    admin.post("/approvals/answer", answer)
    output.say("Allowed.")


def _tier_named(approval: asking.Approval, start: str) -> dict[str, Any]:
    for tier in approval["tiers"]:
        if tier["label"].startswith(start):
            return dict(tier)
    offered = ", ".join(tier["label"] for tier in approval["tiers"])
    raise BrokerError(f"its scopes are: {offered}" if offered else "this can only be allowed once")


@app.command()
def deny(
    context: typer.Context,
    approval_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Refuse everything that waits.")] = False,
) -> None:
    """Refuse one waiting action, or all."""
    if bool(approval_id) == everything:
        raise BrokerError("give either an ID or --all")
    admin = Admin()
    refused = [_announce(admin, approval_id)] if approval_id else admin.get("/approvals")["pending"]
    admin.prove_for(context)
    for approval in refused:
        admin.post("/approvals/answer", {"id": approval["id"], "allow": False})
    output.say(f"Denied {output.counted(len(refused), 'action')}.")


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
            output.say(f"  {_send(admin, answer)}")
        else:
            output.say("  Left waiting." if feed.has(approval["id"]) else "  Answered elsewhere.")


def _send(admin: Admin, answer: dict[str, Any]) -> str:
    """One answer that fails does not end the watch. If the broker has gone, the feed does."""
    try:
        admin.post("/approvals/answer", answer)
    except BrokerError as error:
        return f"Not answered: {error}"
    return "Allowed." if answer["allow"] else "Denied."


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
