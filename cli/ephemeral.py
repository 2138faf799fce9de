"""`fb thread run --ephemeral`: a broker of its own for one command, filled from the environment."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from broker import launch
from broker.errors import REFUSED, BrokerError, Refusal
from broker.home import Home
from broker.notices import tell
from broker.policy.context import is_within
from cli.files import read_text

Options = dict[str, list[str]]

_AWS = {
    "AccessKeyId": "AWS_ACCESS_KEY_ID",
    "SecretAccessKey": "AWS_SECRET_ACCESS_KEY",
    "SessionToken": "AWS_SESSION_TOKEN",
}
_FILE_SETTINGS = ("upstream-ca", "providers")
_MAX_LINK_HOPS = 40


def run(options: Options, own: Options, run_thread: Callable[[Home, Options], int]) -> int:
    """`own` are the options that only this mode has."""
    Home.from_environment().require_outside_thread()
    if "--secret" in options:
        raise BrokerError("an ephemeral vault starts empty; give secrets with --from-env NAME")
    folders = options.get("--folder") or [os.getcwd()]
    secrets = [_from_environment(given, options.get("--env", [])) for given in own.get("--from-env", ())]
    orders: dict[str, Any] = {
        "secrets": secrets,
        "policy": read_text(_out_of_reach(own["--policy"][-1], folders)) if "--policy" in own else None,
        "config": dict(_setting(given, folders) for given in own.get("--config", ())),
        "audit_file": str(_out_of_reach(own.get("--audit-file", [""])[-1] or _new_audit_file(), folders)),
    }
    home = Home(tempfile.mkdtemp(prefix="fb-"))
    with subprocess.Popen(
        [sys.executable, "-I", "-m", "broker.ephemeral"],
        env=launch.daemon_environment(home),
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as broker:
        _say_to(broker, json.dumps(orders).encode())
        status = run_thread(
            home, options | {"--secret": [name for name, *_ in secrets], "--no-interactive": []}
        )
        refused = _say_to(broker, b"finish")["refused"]
    tell(f"{'something' if refused else 'nothing'} was refused; the audit log is {orders['audit_file']}")
    return REFUSED if refused and not status and "--fail-on-refusal" in own else status


def _say_to(broker: "subprocess.Popen[bytes]", line: bytes) -> dict[str, Any]:
    assert broker.stdin
    assert broker.stdout
    if broker.poll() is None:
        broker.stdin.write(line + b"\n")
        broker.stdin.flush()
    answer: dict[str, Any] = json.loads(
        broker.stdout.readline() or '{"error": "the job\'s broker ended early"}'
    )
    if "error" in answer:
        raise BrokerError(answer["error"])
    return answer


def _from_environment(given: str, passed_in: list[str]) -> tuple[str, str, list[str], str]:
    name, _, hosts = given.partition("@")
    is_aws = name in ("aws", *_AWS.values())
    sources = list(_AWS.values()) if is_aws else [name]
    if missing := [variable for variable in sources[:2] if not os.environ.get(variable)]:
        raise BrokerError(f"--from-env needs {missing[0]}, which is not set or is empty")
    if clash := set(sources) & set(",".join(passed_in).split(",")):
        raise Refusal(f"--env {min(clash)} would hand the thread the value that --from-env keeps from it")
    value = (
        json.dumps({key: os.environ.get(one) for key, one in _AWS.items()}) if is_aws else os.environ[name]
    )
    kind = "aws" if is_aws else "token"
    return "aws" if is_aws else name, kind, list(filter(None, hosts.split(","))), os.fsencode(value).hex()


def _setting(given: str, folders: list[str]) -> tuple[str, str]:
    key, _, value = given.partition("=")
    return key, read_text(_out_of_reach(value, folders)) if key in _FILE_SETTINGS else value


def _new_audit_file() -> str:
    descriptor, path = tempfile.mkstemp(
        prefix="fb-audit-", suffix=".jsonl", dir=os.environ.get("RUNNER_TEMP")
    )
    os.close(descriptor)
    return path


def _out_of_reach(path: str, folders: list[str]) -> Path:
    """An earlier step, or the change under test, could have written anything that the thread can write."""
    for place in _on_the_way_to(os.path.join(os.getcwd(), path), _MAX_LINK_HOPS):
        if folder := next((one for one in folders if is_within(place, one) and place != one), None):
            raise Refusal(f"{path} lies in {folder}, which the thread can write; keep it outside")
    return Path(os.path.realpath(path))


def _on_the_way_to(path: str, hops: int) -> Iterator[str]:
    """Each place that the kernel passes, links included."""
    for step in (*reversed(Path(path).parents), Path(path)):
        place = os.path.normpath(os.path.join(os.path.realpath(step.parent), step.name))
        yield place
        if hops and os.path.islink(place):
            yield from _on_the_way_to(os.path.join(os.path.dirname(place), os.readlink(place)), hops - 1)
