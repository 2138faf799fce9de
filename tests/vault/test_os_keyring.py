import os
import signal
import subprocess

import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail, null

from tests.support.fb import eventually
from tests.support.programs import need
from tests.support.terminal import CHOOSE, PROVE, converse
from vault import os_keyring
from vault.errors import NotFound


class Plaintext(KeyringBackend):
    priority = 0.5

    def get_password(self, service, username):
        pytest.fail("a plaintext keyring was read")

    def set_password(self, service, username, password):
        pytest.fail("a key went into a plaintext keyring")


@pytest.fixture
def desktop_fb(new_fb):
    """An fb whose user has a session bus of their own, with GNOME's keyring on it."""
    daemon = need("gnome-keyring-daemon")
    del new_fb.env["PYTHON_KEYRING_BACKEND"]
    runtime = new_fb.folder / "run"
    runtime.mkdir(0o700)
    start = f"printf login | {daemon} --foreground --unlock --components=secrets >&2"
    script = f'{start} & echo "$DBUS_SESSION_BUS_ADDRESS"; wait'
    with subprocess.Popen(
        [need("dbus-run-session"), "sh", "-c", script],
        env=new_fb.env | {"XDG_RUNTIME_DIR": str(runtime)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as session:
        try:
            new_fb.env["DBUS_SESSION_BUS_ADDRESS"] = session.stdout.readline().strip()
            eventually(lambda: list(new_fb.user_home.glob(".local/share/keyrings/login.keyring")))
            yield new_fb
        finally:
            os.killpg(session.pid, signal.SIGTERM)


@pytest.mark.parametrize("backend", [null.Keyring, fail.Keyring, Plaintext])
def test_a_back_end_that_does_not_encrypt_is_no_keyring(monkeypatch, backend):
    monkeypatch.setattr(keyring, "get_keyring", backend)
    assert os_keyring.real_backend() is None
    with pytest.raises(NotFound, match="no OS keyring"):
        os_keyring.create()


def test_a_slot_cannot_name_code_to_load():
    with pytest.raises(NotFound, match="no OS keyring"):
        os_keyring.read({"backend": f"{__name__}.Plaintext", "entry": "x"})


def test_the_broker_opens_by_itself_through_a_real_secret_service(desktop_fb):
    fb = desktop_fb

    def locked_after_restart():
        fb.stop()
        return fb.json("key", "status")["locked"]

    def keyring_slots():
        return [slot["id"] for slot in fb.json("key", "slots") if slot["kind"] == "keyring"]

    assert "through the OS keyring" in converse(fb, "init", dialogue=CHOOSE)
    fb.run("key", "rotate", status=126)
    converse(fb, "key", "rotate", dialogue=PROVE)
    assert not locked_after_restart()

    fb.run("lock")
    assert locked_after_restart()
    converse(fb, "unlock", dialogue=PROVE)

    [original] = keyring_slots()
    converse(fb, "backup", "saved", dialogue=PROVE)
    converse(fb, "restore", "saved", "--yes", dialogue=PROVE)
    [restored] = keyring_slots()
    assert restored != original

    converse(fb, "key", "slots", "rm", restored, "--yes", dialogue=PROVE)
    assert locked_after_restart()
