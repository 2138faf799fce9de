"""What a thread says as it starts: one line, and one more for each thing that a person should know."""

import os
import shlex

from broker.importing.references import THREAD_FILE, Resolved, listed
from broker.threads.repository import checkout_around
from broker.threads.running import Thread

_MAX_NAMED = 3


def notices(thread: Thread, hidden: list[str], left_out: list[str], env_file: Resolved) -> list[str]:
    ticket, home = thread.ticket, thread.services.user_home
    options = ticket.options

    def short(path: str) -> str:
        return f"~{path.removeprefix(home)}" if path.startswith(f"{home}/") else path

    opened = {
        "writes": map(short, options.folders),
        "reads": map(short, options.reads),
        "lends": ticket.lent,
        "passes": options.variables,
        "publishes": map(str, options.publish),
        "reaches": options.reach,
        "trusts": ["all tools"] if options.trust_all else options.trust_tools,
        "network": ["strict"] * options.strict,
    }
    parts = [f"{verb} {named}" for verb, items in opened.items() if (named := listed(items, 8))]
    lines = [f"thread {thread.name}: {'; '.join(parts)}"]

    names = [os.path.relpath(path, ticket.cwd) for path in sorted(hidden, key=len)]
    if env_file.references:  # It was imported, and what it says is in the environment.
        names = [name for name in names if name != THREAD_FILE]
        lines += env_file.notices[:_MAX_NAMED]
        injected = [
            variable for variable, name in env_file.references.items() if name not in thread.lease.loans
        ]
        if injected:
            remedy = f"`fb secret run --env-file {THREAD_FILE} COMMAND` injects"
            lines.append(f"{listed(injected)}: bound to no host, so not set here; {remedy}")
    if names:
        importable = next((name for name in names if os.path.basename(name).startswith(".env")), None)
        advice = (
            f"; move its secrets in with `fb secret import {shlex.quote(importable)}`" if importable else ""
        )
        lines.append(f"hidden by rules: {listed(names, _MAX_NAMED)}{advice}")
    if left_out:
        lines.append(f"kept out of the agent's settings: {listed(map(short, left_out), _MAX_NAMED)}")
    checkout = checkout_around(ticket.cwd, home)
    if checkout and checkout.top not in (*options.folders, *options.reads):
        lines.append(f"git needs the whole repository: start in {short(checkout.top)}, or use --folder")
    return lines
