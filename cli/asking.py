"""Putting one approval to the person at this terminal."""

import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from broker.policy.text import printable
from cli import picker
from cli.admin import Admin, read_admin_key

Approval = dict[str, Any]

_MAX_SHOWN = 2000
_DURATIONS = {"hour": "For an hour", "thread": "For this thread", "always": "Always"}


def asker(approval: Approval) -> str:
    return (
        f"{approval['program']} in "
        + (f"thread {approval['thread']}" if approval["thread"] else approval["cwd"])
        + (f" on {approval['user']}'s {approval['device']}" if approval["device"] else "")
    )


def offer(tier: dict[str, Any]) -> str:
    return f"Allow {tier['label']}: {', '.join(tier['patterns'])}"


def choose_answer(approval: Approval, still_wanted: Callable[[], bool]) -> dict[str, Any] | None:
    """The answer to send, or None if the person gave none."""
    show(approval)
    tiers = approval["tiers"]
    scopes = [offer(tier) for tier in tiers]
    chosen = picker.pick(
        [
            "Enter the code"
            if approval["code_for"]
            else "Allow and remember"
            if approval.get("lasts")
            else "Allow once",
            *map(_fit, scopes),
            "Deny",
        ],
        still_wanted,
    )
    if chosen is None:
        return None
    answer = {"id": approval["id"], "allow": chosen <= len(tiers)}
    if answer["allow"] and approval["code_for"]:
        return answer | {"code": read_code()}
    if not 0 < chosen <= len(tiers):
        return answer
    put_lines(f"  {scopes[chosen - 1]}")  # Whole, since the picker may have cut it.
    durations = [name for name in _DURATIONS if name != "thread" or approval["thread"]]
    how_long = picker.pick([_DURATIONS[name] for name in durations], still_wanted)
    return (
        None
        if how_long is None
        else answer | {"tier": tiers[chosen - 1]["label"], "duration": durations[how_long]}
    )


def read_code() -> str:
    """From the terminal, or from a program that pipes it in."""
    if not sys.stdin.isatty():
        return sys.stdin.buffer.readline(100).decode(errors="replace").strip()
    while True:
        print("  MFA code: ", end="", file=sys.stderr, flush=True)
        code = "".join(sys.stdin.readline().split())
        if re.fullmatch("([0-9]{6})?", code):
            return code
        put_lines("  A code has six digits. An empty line leaves the question waiting.")


def ask_here(approval_id: str, key_file: str | None) -> None:
    """For a person's own `fb secret run`. Returns once it is answered, here or elsewhere, or time is up."""
    admin = Admin()
    deadline = time.monotonic() + int(admin.get("/config")["approval-wait"])

    def find() -> Approval | None:
        return next((one for one in admin.get("/approvals")["pending"] if one["id"] == approval_id), None)

    approval = find()
    if approval and (answer := choose_answer(approval, lambda: time.monotonic() < deadline and bool(find()))):
        admin.prove(read_admin_key(Path(key_file) if key_file else None))
        admin.post("/approvals/answer", answer)


def show(approval: Approval) -> None:
    put_lines("", f"{approval['id']}  {asker(approval)} asks to", f"  {_shorten(approval['action'])}")
    questions = [part for part in approval["parts"] if part["decision"] == "ask"]
    for part in questions[:10] if len(approval["parts"]) > 1 else ():
        put_lines(f"  - {_shorten(part['action'], 200)}: {_shorten(part['reason'], 200)}")
    if len(approval["parts"]) <= 1 or len(questions) > 10:
        put_lines(f"  because {_shorten(approval['reason'], 200)} (rule: {_shorten(approval['rule'], 200)})")
    if approval["code_for"]:
        put_lines(f"  for {_shorten(approval['code_for'], 400)}")
    if approval["waiting"] > 1:
        put_lines(f"  {approval['waiting']} identical calls are waiting, and the answer is for all of them.")


def _shorten(text: str, limit: int = _MAX_SHOWN) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]} [{len(text) - limit:,} MORE CHARACTERS; `fb approvals --json` has all]"


def _fit(line: str) -> str:
    room = shutil.get_terminal_size().columns - 3
    return line if len(line) <= room else line[: room - 3] + "..."


def put_lines(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
