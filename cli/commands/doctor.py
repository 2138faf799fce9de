"""fb doctor"""

import glob
import os
import re
import shlex
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import typer

from broker import launch
from broker.errors import FAILED, BrokerError
from broker.home import Home
from broker.threads import sandbox
from broker.threads.launcher.lock import NAMESPACE_REMEDY
from cli import output
from cli.admin import Admin, ask
from cli.output import AsJson

app = typer.Typer()

_PROMISES = {
    "bare": "Bare, in an ordinary shell: no value enters an agent's environment, arguments, files or output, "
    "and no fb command gives it one without the admin's proof. A determined program of your OS user can "
    "still read your keyring or key file, or alter fb's code. `fb thread run` closes that gap.",
    "device": "With the broker under another user or on another host: nothing here obtains a value or "
    "reaches the admin door, lock or no lock. An agent outside a thread can use whatever this device may.",
    "thread": "In a thread: nothing done from here obtains a brokered value, reaches the admin door, or "
    "touches files outside the thread's folders. Code written here and run outside later is beyond the lock.",
}


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    what: str
    fix: str = ""


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the set-up, say which promise holds here, and name the fix for each problem."""
    home = Home.from_environment()
    mode = "thread" if home.in_thread else "device" if home.is_device else "bare"
    findings = list({"thread": _examine_thread, "device": _examine_device, "bare": _examine}[mode](home))
    if as_json:
        output.print_json(
            {"mode": mode, "promise": _PROMISES[mode], "findings": [found._asdict() for found in findings]}
        )
    else:
        rows = (
            (found.level, f"{found.what} Fix: {found.fix}" if found.fix else found.what) for found in findings
        )
        output.table(("", ""), [("holds", _PROMISES[mode]), *rows])
    if any(found.level == "problem" for found in findings):
        raise typer.Exit(FAILED)


def _examine_thread(_home: Home) -> Iterator[Finding]:
    [thread] = ask("threads")
    yield Finding("ok", f"The thread {thread['name']} writes {', '.join(thread['folders'])}.")
    yield Finding("ok", f"It was lent {', '.join(thread['lent']) or 'no secret'}.")


def _examine_device(home: Home) -> Iterator[Finding]:
    yield from _check_private(home.root, "700")
    try:
        usable = output.counted(len(ask("secrets")), "secret")
        yield Finding("ok", f"The team broker answers, and lends this device {usable}.")
    except BrokerError as error:
        yield Finding(
            "problem", f"Nothing can be lent: {error}.", "ask its admin; `fb login URL` enrols anew"
        )
    yield _check_lock()


def _examine(home: Home) -> Iterator[Finding]:
    if not home.has_vault:
        yield Finding("problem", f"There is no vault in {home.root}.", "fb init")
        return
    yield from _check_private(home.root, "700")
    try:
        launch.ensure_running(home)
        admin = Admin()
        keys = admin.get("/keys")
        yield Finding("ok", f"The broker runs as process {ask('status')['pid']}, for {home.root}.")
        yield from _check_slots(keys["slots"])
        secrets = ask("secrets")
    except BrokerError as error:
        named = re.search("`(fb [^`]+)`", str(error))
        fix = named[1] if named else f"see {home.log}, or `fb restore` a backup"
        yield Finding("problem", f"The broker cannot lend secrets: {error}.", fix)
        return
    yield from _check_secrets(secrets)
    yield from _check_audit(admin)
    yield from _check_surroundings(admin.get("/config"))
    yield _check_lock()
    for old in glob.glob("replaced-*/vault.db", root_dir=home.root):
        folder = shlex.quote(f"{home.root}/{os.path.dirname(old)}")
        yield Finding("warning", f"A vault that a restore replaced is still in {folder}.", f"rm -r {folder}")


def _check_lock() -> Finding:
    try:
        trial = subprocess.run(sandbox.trial(), capture_output=True, text=True, errors="replace")
    except BrokerError as error:
        return Finding("warning", "Threads cannot run.", str(error))
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}"
        return Finding("warning", f"Threads cannot run: {cause}.", "install that program again")
    if trial.returncode:
        return Finding("warning", f"Threads cannot run: {trial.stderr.strip()}.", NAMESPACE_REMEDY)
    return Finding("ok", "The kernel lock for threads is available.")


def _check_private(path: str, mode: str) -> Iterator[Finding]:
    if stat.S_IMODE(os.stat(path).st_mode) & 0o077:
        yield Finding("warning", f"Other users have access to {path}.", f"chmod {mode} {shlex.quote(path)}")


def _check_slots(slots: list[dict[str, Any]]) -> Iterator[Finding]:
    kinds = {slot["kind"] for slot in slots}
    if kinds == {"passphrase"}:
        what = "The broker needs `fb unlock` after each restart."
        yield Finding("warning", what, "fb key slots add keyring, where the OS has one")
    if "passphrase" not in kinds:
        yield Finding(
            "warning", "There is no passphrase, so losing the key file loses the vault.", "fb key passwd"
        )
    for slot in slots:
        path = slot["location"].get("path")
        if path and os.path.exists(path):
            what = f"An agent that can read {path} can act as the admin."
            yield Finding("warning", what, f"move it out of reach, or `fb key slots rm {slot['id']}`")
            yield from _check_private(path, "600")


def _check_secrets(secrets: list[dict[str, Any]]) -> Iterator[Finding]:
    yield Finding("ok", f"The vault is open and holds {output.counted(len(secrets), 'secret')}.")
    for secret in secrets:
        name = secret["name"]
        if "problem" in secret:
            yield Finding("problem", f"{name} cannot be read.", secret["problem"])
        elif name in os.environ and "@127.0.0.1:" not in os.environ.get("HTTPS_PROXY", ""):
            yield Finding(
                "warning", f"{name} is also set in this shell.", f"unset {name}, in your shell's profile too"
            )


def _check_audit(admin: Admin) -> Iterator[Finding]:
    verdict = admin.get("/audit/verify")
    if verdict["problem"]:
        fix = "find out who changed it; `fb audit reset` then sets it aside and starts a new one"
        yield Finding("problem", f"The audit log does not verify: {verdict['problem']}.", fix)
    else:
        yield Finding("ok", f"The audit log is whole: {output.counted(verdict['records'], 'record')}.")


def _check_surroundings(settings: dict[str, str]) -> Iterator[Finding]:
    proxy = os.environ.get("HTTPS_PROXY") or os.environ.get("https_proxy")
    if proxy and not proxy.startswith("http://fb:") and not settings["upstream-proxy"]:
        what = "This shell uses a proxy, and the broker does not."
        yield Finding("warning", what, 'fb config set upstream-proxy "$HTTPS_PROXY"')
    plaintext = Path("~/.aws/credentials").expanduser()
    if plaintext.is_file() and b"aws_secret_access_key" in plaintext.read_bytes().lower():
        fix = "fb secret import --discover"
        yield Finding("warning", f"Any agent can read the keys in {plaintext}.", fix)
