"""The system unit's own command, serving other OS users. This file stands in for systemd."""

import re
import shlex
import subprocess
from contextlib import contextmanager
from string import Template

import psutil
import pytest

from tests.deploy.files import notifications, unit, variables
from tests.support.fb import MARKER
from tests.support.programs import VENV_BIN, need
from tests.support.servers import authority_pem, response
from tests.support.users import as_user, folder_of, needs_root

pytestmark = needs_root

UNIT = unit("system")
BROKER, MEMBER, STRANGER = 4320, 4321, 4322
SOCKET = "unix:/run/fb/broker.sock"
CREDENTIALS = "/run/credentials/fb.service"
ADMIN = f"FB_HOME=/var/lib/fb fb --key-file {CREDENTIALS}/key"


class Machine:
    """The users share /run and /var/lib, at the paths that the unit names."""

    def __init__(self, folder):
        self.folder, self.trace = folder, folder / "trace"
        run, lib = (folder_of(0, folder / name, 0o755) for name in ("run", "lib"))
        self._mounts = ["--bind", run, "/run", "--bind", lib, "/var/lib"]
        self._mounts += ["--perms", "755", "--tmpfs", "/opt", "--dir", "/opt/fb"]
        self._mounts += ["--ro-bind", VENV_BIN, "/opt/fb/bin"]
        for top, kind in ((lib, "State"), (run, "Runtime")):
            folder_of(BROKER, top / UNIT[f"{kind}Directory"][0], int(UNIT[f"{kind}DirectoryMode"][0], 8))
        for uid in (MEMBER, STRANGER):
            folder_of(uid, lib / str(uid))
        folder_of(0, run / "credentials", 0o755)
        self.credentials = folder_of(BROKER, run / "credentials/fb.service")

    def run(self, uid, script, status=0, stdin=""):
        home = "/var/lib/fb" if uid == BROKER else f"/var/lib/{uid}"
        done = subprocess.run(
            [*as_user(uid, *self._mounts), "sh", "-ec", f"cd; {script}"],
            env={"HOME": home, "PATH": f"{VENV_BIN}:/usr/bin:/bin"},
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    @contextmanager
    def service(self):
        """As ProtectSystem=strict leaves it, and with its system calls added to `trace`."""
        env = variables(*UNIT["Environment"]) | {"HOME": "/var/lib/fb", "CREDENTIALS_DIRECTORY": CREDENTIALS}
        env["NOTIFY_SOCKET"] = f"@{self.folder.name}-{psutil.Process().pid}"
        command = shlex.split(Template(*UNIT["ExecStart"]).substitute(env))
        view = as_user(BROKER, *self._mounts, "--ro-bind", self.credentials, CREDENTIALS, "--remount-ro", "/")
        # strace goes between the view and setpriv, since only root may watch the broker.
        at = view.index(need("setpriv"))
        with self.trace.open("a") as trace, notifications(env["NOTIFY_SOCKET"]) as systemd:
            strace = [need("strace"), "--follow-forks", "--quiet=all", "--string-limit=0"]
            words = [*view[:at], *strace, *view[at:], "--no-new-privs", *command]
            with subprocess.Popen(words, env=env, stderr=trace) as started:
                try:
                    assert systemd.recv(64) == b"READY=1"
                    yield
                finally:
                    for main in psutil.Process(started.pid).children(recursive=True)[1:2]:
                        main.terminate()
                assert started.wait(int(*UNIT["TimeoutStopSec"])) == 0


@pytest.fixture(scope="module")
def machine(tmp_path_factory, module_server):
    machine = Machine(tmp_path_factory.mktemp("machine"))
    script = f"""
        {ADMIN} init; cat > ca.pem; {ADMIN} config set upstream-ca ca.pem
        printf %s '{MARKER}' | {ADMIN} secret set T --host {module_server.host}
    """
    try:
        machine.run(BROKER, script, stdin=authority_pem())  # This leaves a broker for the service to replace.
        (machine.credentials / "key").chmod(0o440)
        with machine.service():
            machine.run(BROKER, f"{ADMIN} device add laptop --os-user {MEMBER} -s T")
            machine.run(MEMBER, f"fb login {SOCKET}; mkdir project")
            yield machine
    finally:
        machine.run(BROKER, "FB_HOME=/var/lib/fb fb broker stop")
        machine.run(MEMBER, "fb broker stop")


@pytest.mark.parametrize("runner", ["secret", "thread"])
def test_a_user_who_was_added_uses_a_secret_and_never_holds_it(machine, server, runner):
    server.handler = lambda seen: (seen.body(), response(seen.raw))[1]
    request = f'id -u; env; curl -fsS -H "Authorization: Bearer $T" {server.url}'
    shown = machine.run(MEMBER, f"cd project; fb {runner} run -s T sh -c '{request}'")
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    assert shown.startswith(f"{MEMBER}\n")
    assert "uthorization: Bearer" in shown
    assert MARKER not in shown


@pytest.mark.parametrize(
    "attempt",
    [
        "cat /var/lib/fb/vault.db",
        f"cat {CREDENTIALS}/key",
        "rm /run/fb/broker.sock",
        "python -c 'from socket import *; socket(AF_UNIX).connect(\"/var/lib/fb/run/admin.sock\")'",
    ],
)
def test_that_user_reaches_neither_the_vault_nor_the_admin_door(machine, attempt):
    assert "Permission denied" in machine.run(MEMBER, attempt, status=1)


def test_a_user_who_was_not_added_is_refused(machine):
    assert f"uid {STRANGER} is not enrolled" in machine.run(STRANGER, f"fb login {SOCKET}", status=126)


def calls_in(*names):
    groups = [name for name in names if name.startswith("@")]
    if not groups:
        return set(names)
    listing = subprocess.check_output([need("systemd-analyze"), "syscall-filter", *groups], text=True)
    return set(names) - set(groups) | calls_in(*re.findall(r"^ +(@?[\w-]+)$", listing, re.M))


def test_the_broker_does_nothing_that_the_unit_forbids(machine, server):
    machine.run(MEMBER, f"fb secret run -s T curl -fsS {server.url}")
    machine.run(BROKER, f"{ADMIN} report; {ADMIN} key rotate; {ADMIN} backup /tmp/backup")

    allowed = set()
    for line in UNIT["SystemCallFilter"]:
        named = calls_in(*line.lstrip("~").split())
        allowed = allowed - named if line.startswith("~") else allowed | named
    trace = machine.trace.read_text().partition('execve("/opt/fb/bin/fb"')[2]
    assert "setpriority(" in trace  # The report's worker is traced too.
    assert set(re.findall(r"^(?:\[pid +\d+\] )?(\w+)\(", trace, re.M)) - allowed == set()
    families = set(re.findall(r"\bsocket\((\w+)", trace))
    assert {"AF_UNIX", "AF_INET"} <= families <= set(UNIT["RestrictAddressFamilies"][0].split())
    # MemoryDenyWriteExecute=, RestrictNamespaces= and RestrictSUIDSGID=
    assert re.findall(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC|CLONE_NEW\w+|S_IS[UG]ID", trace) == []
