"""fb doctor"""

import os
import re
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import typer

from broker import launch
from broker.errors import FAILED, BrokerError
from broker.home import Home
from cli import output
from cli.admin import Admin, ask
from cli.output import AsJson

app = typer.Typer()

_BARE = (
    "Bare, in an ordinary shell: no value enters an agent's environment, arguments, files or output, and "
    "no fb command gives it one without the admin's proof. A determined program of your OS user can still "
    "read your keyring or key file, or alter fb's code."
)


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    what: str
    fix: str = ""


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the set-up, say which promise holds here, and name the fix for each problem."""
    findings = list(_examine(Home.from_environment()))
    if as_json:
        output.print_json(
            {"mode": "bare", "promise": _BARE, "findings": [found._asdict() for found in findings]}
        )
    else:
        rows = (
            (found.level, f"{found.what} Fix: {found.fix}" if found.fix else found.what) for found in findings
        )
        output.table(("", ""), [("holds", _BARE), *rows])
    if any(found.level == "problem" for found in findings):
        raise typer.Exit(FAILED)


def _examine(home: Home) -> Iterator[Finding]:
    if not os.path.exists(home.vault):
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
    yield from _check_audit(admin, home)
    yield from _check_surroundings(admin.get("/config"))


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


def _check_audit(admin: Admin, home: Home) -> Iterator[Finding]:
    verdict = admin.get("/audit/verify")
    if verdict["problem"]:
        fix = "find out who changed it; `fb audit reset` then sets it aside and starts a new one"
        yield Finding("problem", f"The audit log {home.audit} does not verify: {verdict['problem']}.", fix)
    else:
        yield Finding("ok", f"The audit log is whole: {output.counted(verdict['records'], 'record')}.")


def _check_surroundings(settings: dict[str, str]) -> Iterator[Finding]:
    proxy = os.environ.get("HTTPS_PROXY") or os.environ.get("https_proxy")
    if proxy and not proxy.startswith("http://fb:") and not settings["upstream-proxy"]:
        what = "This shell uses a proxy, and the broker does not."
        yield Finding("warning", what, 'fb config set upstream-proxy "$HTTPS_PROXY"')
    plaintext = Path("~/.aws/credentials").expanduser()
    if plaintext.is_file() and b"aws_secret_access_key" in plaintext.read_bytes().lower():
        fix = "aws configure export-credentials | fb secret set aws --kind aws, then remove them there"
        yield Finding("warning", f"Any agent can read the keys in {plaintext}.", fix)
