"""fb audit"""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from broker.errors import BrokerError
from broker.home import Home
from broker.launch import require_vault
from broker.policy.actions import Action
from cli import output
from cli.admin import Admin, admin_key
from cli.output import AsJson, Yes
from vault.slots import FIRST_ADMIN

app = typer.Typer(name="audit", help="Who used which secret, where, and how it went.", no_args_is_help=True)

_PAGE = 5000
_POLL_SECONDS = 0.3
_OUTCOME_SECONDS = 2  # How long `tail` waits for a request's outcome before it shows the request without.

Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="How many of the newest records to show.")]
Search = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Only records with this text, such as a name.")
]
Record = dict[str, Any]


@app.command("list")
def list_records(limit: Limit = 50, search: Search = None, as_json: AsJson = False) -> None:
    """Show the newest records."""
    records = _newest(Admin(), limit, search)
    if as_json:
        output.print_json(records)
    else:
        output.table(("TIME", "WHO", "SECRET", "WHAT", "DECISION", "OUTCOME"), map(_row, records))


@app.command()
def tail(limit: Limit = 10, search: Search = None, as_json: AsJson = False) -> None:
    """Show records as they are written, until Ctrl-C."""
    admin = Admin()
    newest = _newest(admin, limit, search)
    after = newest[0]["seq"] - 1 if newest else 0
    while True:
        for record in _since(admin, after, search):
            unanswered = record["event"] == "request" and not _outcome(record)
            if unanswered and time.time() - record["at"] / 1000 < _OUTCOME_SECONDS:
                break
            output.say(json.dumps(record) if as_json else "  ".join(filter(None, _row(record))))
            after = record["seq"]
        sys.stdout.flush()
        time.sleep(_POLL_SECONDS)


@app.command()
def export() -> None:
    """Print every record, as JSON Lines. An outcome is a line of its own, `about` an earlier one."""
    with Admin().stream("GET", "/audit/export") as reply:
        sys.stdout.buffer.writelines(reply.iter_bytes())


@app.command()
def verify(as_json: AsJson = False) -> None:
    """Check that no record was edited, removed or reordered."""
    verdict = Admin().get("/audit/verify")
    if as_json:
        output.print_json({"ok": not verdict["problem"], **verdict})
    if verdict["problem"]:
        raise BrokerError(
            f"the audit log does not verify: {verdict['problem']}; once you know why, run `fb audit reset`"
        )
    if not as_json:
        output.say(f"The audit log is whole: {output.counted(verdict['records'], 'record')}.")


@app.command()
def reset(context: typer.Context, yes: Yes = False) -> None:
    """Set a damaged or altered log aside and start a new one."""
    from broker import provisioning

    home = Home.from_environment()
    require_vault(home)
    output.confirm("Set the audit log aside and start a new one?", yes)
    key = admin_key(context)
    replaced: object
    if home.is_shared:
        from broker import shared_provisioning

        replaced = shared_provisioning.reset_audit_log(home, key)
    else:
        replaced = provisioning.reset_audit_log(home, key)
    output.say("Started a new audit log.")
    if replaced:
        output.say(f"The earlier one is in {replaced}.")
    if not os.path.exists(home.locked_marker):
        Admin().prove(key)  # A vault that cannot open by itself would be left locked.


def _newest(admin: Admin, limit: int, search: str | None) -> list[Record]:
    pages: list[list[Record]] = []
    while limit > 0:
        before = pages[-1][0]["seq"] if pages else None
        pages.append(admin.get("/audit", limit=min(limit, _PAGE), before=before, containing=search))
        limit = limit - _PAGE if len(pages[-1]) == _PAGE else 0
    return [record for page in reversed(pages) for record in page]


def _since(admin: Admin, after: int, search: str | None) -> Iterator[Record]:
    while page := admin.get("/audit", limit=_PAGE, after=after, containing=search, settled=True):
        yield from page
        after = page[-1]["seq"]


def _row(record: Record) -> tuple[str, ...]:
    behind = ", ".join(
        str(record[fact]) for fact in ("admin", "user", "device", "thread", "pid") if record.get(fact)
    )
    who = (record.get("program") or record["event"]) + (f" ({behind})" if behind else "")
    if record["event"] == "admin" and record.get("admin") not in (None, FIRST_ADMIN):
        who = f"admin {record['admin']}"
    secrets = ", ".join(record.get("secrets", ()))
    return (
        output.moment(record["at"] / 1000),
        who,
        secrets,
        _what(record),
        record.get("decision", ""),
        _outcome(record),
    )


def _what(record: Record) -> str:
    if "method" in record:
        return f"{record['method']} {record['host']}{record['path']}"
    if "request" in record:
        return Action.from_json(record["request"]).describe()[:200]
    subject = next(filter(None, map(record.get, ("host", "setting", "slot", "from", "device"))), "")
    return f"{record.get('action', record['event'])} {subject}".strip()


def _outcome(record: Record) -> str:
    scrubbed = f"scrubbed {record['scrubbed']}" if "scrubbed" in record else None
    parts = (record.get("status"), scrubbed, record.get("reason"), record.get("error"))
    return ", ".join(str(part) for part in parts if part)
