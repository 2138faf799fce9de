import random
import sqlite3
from contextlib import closing

import pytest

from tests.support.fb import MARKER, Fb
from tests.support.terminal import CHOOSE, PASSPHRASE, PROVE, converse


@pytest.fixture(scope="module")
def personal(tmp_path_factory):
    """A vault as a person makes it: a passphrase, and no keyring."""
    with Fb(tmp_path_factory.mktemp("personal")) as fb:
        assert "no keyring slot" in converse(fb, "init", dialogue=CHOOSE)
        typed = (*PROVE, "(hidden): ", MARKER)
        shown = converse(fb, "secret", "set", "T", "--host", "api.test", dialogue=typed)
        assert MARKER not in shown
        assert PASSPHRASE not in shown
        yield fb


def failure(done):
    [line] = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("dialogue", "reason"),
    [(("New passphrase: ", "short"), "at least 8"), ((*CHOOSE[:3], "a typo"), "differ")],
)
def test_init_with_a_bad_passphrase_makes_no_vault(new_fb, dialogue, reason):
    assert reason in converse(new_fb, "init", dialogue=dialogue, status=125)
    assert not (new_fb.home / "vault.db").exists()


def test_init_never_replaces_a_vault(personal):
    assert "already a vault" in failure(personal.admin("init", status=125))
    assert not personal.key_file.exists()


def test_a_change_needs_the_right_passphrase(personal):
    shown = converse(personal, "secret", "rm", "T", "--yes", dialogue=("Passphrase: ", "a guess"), status=125)
    assert shown.splitlines()[1:] == ["fb: wrong passphrase"]
    assert "needs the admin" in failure(personal.run("secret", "rm", "T", "--yes", status=126))
    assert personal.json("secret", "show", "T")["version"] == 1


def test_without_a_keyring_a_restarted_broker_waits_for_unlock(personal):
    personal.stop()
    assert "fb unlock" in failure(personal.run("secret", "run", "-s", "T", "true", status=125))
    converse(personal, "unlock", dialogue=PROVE)
    personal.run("secret", "run", "-s", "T", "true")


def test_a_backup_opens_on_a_new_machine_with_the_passphrase_alone(personal, other_machine):
    file = other_machine.work / "saved"
    converse(personal, "backup", file, dialogue=PROVE)
    assert file.stat().st_mode & 0o777 == 0o600
    assert "--yes" in failure(personal.run("backup", file, status=125))
    converse(other_machine, "restore", file, dialogue=("Passphrase: ", "a guess"), status=125)
    assert not (other_machine.home / "vault.db").exists()
    converse(other_machine, "restore", file, dialogue=PROVE)
    assert other_machine.json("secret", "list") == personal.json("secret", "list")
    assert other_machine.json("audit", "verify")["ok"]


def test_restore_asks_and_keeps_the_vault_that_it_replaces(fb):
    fb.admin("backup", "saved")
    fb.set_secret("LATER")
    before = (fb.home / "vault.db").read_bytes()
    assert "--yes" in failure(fb.admin("restore", "saved", status=125))
    converse(fb, "restore", "saved", dialogue=("[y/N]", "n"), status=125)
    assert (fb.home / "vault.db").read_bytes() == before
    fb.admin("restore", "saved", "--yes")
    [kept] = fb.home.glob("replaced-*/vault.db")
    assert kept.read_bytes() == before
    assert fb.json("secret", "list") == []


def test_lock_holds_across_a_restart_although_a_key_file_is_at_hand(fb):
    fb.run("lock")
    fb.stop()
    assert fb.json("key", "status")["locked"]
    assert "fb unlock" in failure(fb.admin("key", "rotate", status=125))
    fb.admin("unlock")
    fb.stop()
    assert not fb.json("key", "status")["locked"]


def test_a_newer_or_damaged_vault_gets_one_line_and_restore_recovers(own_fb):
    own_fb.set_secret("T")
    own_fb.admin("backup", "saved")
    own_fb.stop()
    file = own_fb.home / "vault.db"
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "upgrade fb" in failure(own_fb.run("secret", "list", status=125))
    file.write_bytes(noise := random.Random(0).randbytes(9000))
    assert "fb restore" in failure(own_fb.run("secret", "list", status=125))
    own_fb.admin("restore", "saved", "--yes")
    assert own_fb.json("secret", "show", "T")["version"] == 1
    assert next(own_fb.home.glob("replaced-*/vault.db")).read_bytes() == noise


def test_a_backup_never_overwrites_a_key_file(own_fb):
    second = own_fb.work / "second.key"
    own_fb.admin("key", "slots", "add", "key-file", second)
    (own_fb.work / "link").symlink_to(second)
    before = second.read_bytes()
    for name in (second, "link", own_fb.key_file):
        assert "is a key file" in failure(own_fb.admin("backup", name, "--yes", status=125))
    assert second.read_bytes() == before
