"""The units as systemd reads them, and the laptop's unit and plist run as their managers would."""

import json
import os
import plistlib
import shlex
import subprocess
from contextlib import contextmanager

import pytest

from broker import launch
from broker.home import Home
from cli.commands.broker import current_status
from tests.deploy.files import DEPLOY, notifications, unit
from tests.support.fb import FB, MARKER, eventually
from tests.support.programs import need
from tests.support.threads import inside

PLIST = plistlib.loads((DEPLOY / "launchd/fb.broker.plist").read_bytes())


def analyze(folder, scope, *words):
    """Of a copy whose program exists here."""
    text = (DEPLOY / f"systemd/{scope}/fb.service").read_text()
    (folder / "fb.service").write_text(text.replace(unit(scope)["ExecStart"][0].split()[0], FB))
    command = [need("systemd-analyze"), f"--{scope}", *words, folder / "fb.service"]
    env = os.environ | {"XDG_RUNTIME_DIR": str(folder)}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("scope", ["system", "user"])
def test_systemd_has_nothing_to_say_about_the_unit(tmp_path, scope):
    done = analyze(tmp_path, scope, "verify")
    assert (done.returncode, [line for line in done.stderr.splitlines() if "fb.service" in line]) == (0, [])


def test_systemd_rates_the_system_unit_as_barely_exposed(tmp_path):
    done = analyze(tmp_path, "system", "security", "--offline=true", "--threshold=20")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def laptop(fb):
    for folder in (".local/bin", "Library/Logs"):
        (fb.user_home / folder).mkdir(parents=True)
    (fb.user_home / ".local/bin/fb").symlink_to(FB)
    fb.admin("secret", "set", "V", "--inject-into", "printenv V", stdin=MARKER)
    return fb


@contextmanager
def running(fb, command, **variables):
    with subprocess.Popen(command, env=fb.env | variables) as process:
        try:
            yield process
        finally:
            process.terminate()


def serving_pid(fb):
    return current_status(Home(str(fb.home)))["pid"]


def test_the_user_unit_takes_over_and_serves_threads_and_injection(laptop):
    laptop.admin_client(proven=False).close()  # A broker from a first use.
    command = shlex.split(unit("user")["ExecStart"][0].replace("%h", str(laptop.user_home)))
    address = f"@fb-user-unit-{os.getpid()}"
    with notifications(address) as systemd, running(laptop, command, NOTIFY_SOCKET=address) as broker:
        assert systemd.recv(64) == b"READY=1"
        assert inside(laptop, "fb secret run printenv V", "-s", "V").stdout == "*" * len(MARKER) + "\n"
        assert serving_pid(laptop) == broker.pid
        laptop.run("broker", "stop")
        assert broker.wait(10) == 0  # So Restart=on-failure leaves it stopped.


def test_the_user_unit_does_not_restart_without_a_vault(new_fb):
    done = new_fb.run(*unit("user")["ExecStart"][0].split()[1:], status=None)
    assert [str(done.returncode)] == unit("user")["RestartPreventExitStatus"]


def test_the_plist_starts_the_broker_as_launchds_own_child(laptop):
    assert PLIST["Label"] == "fb.broker"
    with running(laptop, PLIST["ProgramArguments"]) as broker:
        eventually(lambda: serving_pid(laptop) == broker.pid, 60)
        broker.terminate()
        assert broker.wait(PLIST["ExitTimeOut"]) == 0
    assert f"as process {broker.pid}" in (laptop.user_home / "Library/Logs/fb.log").read_text()


def test_a_command_that_comes_while_the_service_starts_waits_for_it(laptop, tmp_path):
    """The key is a pipe, which holds the service after it has taken the home and before it has a door."""
    laptop.stop()
    os.mkfifo(key := tmp_path / "key")
    with running(laptop, [FB, "--key-file", key, "broker", "serve", "--replace"]) as broker:
        with key.open("w") as pipe, open(Home(str(laptop.home)).start_lock) as lock:
            assert not launch.try_lock(lock.fileno())
            early = subprocess.Popen([FB, "secret", "list", "--json"], env=laptop.env, stdout=subprocess.PIPE)
            pipe.write(laptop.key_file.read_text())
        assert [secret["name"] for secret in json.loads(early.communicate()[0])] == ["V"]
        assert serving_pid(laptop) == broker.pid
