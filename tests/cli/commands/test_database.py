"""`fb init --database` and `fb restore --database`, on a real PostgreSQL."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest

from tests.support.fb import FB, Fb, eventually
from tests.support.postgres import PASSWORD, database_url, postgres  # noqa: F401
from vault import key_file

# ruff: noqa: F811


@pytest.fixture
def other(tmp_path):
    with Fb(tmp_path / "other") as other:
        yield other


def test_two_machines_share_one_vault_and_keep_their_own_homes(new_fb, other, database_url, postgres):
    shutil.copy(key_file.create(new_fb.key_file).location["path"], other.key_file)
    with ThreadPoolExecutor() as threads:
        said = threads.map(lambda fb: fb.admin("init", "--database", database_url).stdout, (new_fb, other))
        assert sorted(text.split()[0] for text in said) == ["Created", "Joined"]
    new_fb.set_secret("T", hosts=["a.test"])
    pid = new_fb.json("broker", "status")["pid"]
    new_fb.admin("init", "--database", database_url)
    assert new_fb.json("broker", "status")["pid"] == pid
    other.admin("key", "rotate")
    other.configure("approval-wait", "7")
    eventually(lambda: new_fb.api("/config")["approval-wait"] == "7")
    for fb in (new_fb, other):
        assert fb.api("/config")["user-home"] == str(fb.user_home)
        assert fb.json("secret", "list")[0]["name"] == "T"

    exported = [json.loads(line) for line in other.run("audit", "export").stdout.splitlines()]
    assert {"init", "join", "secret set", "key rotate"} <= {one.get("action") for one in exported}
    assert other.json("audit", "verify")["ok"]
    assert other.json("report") is not None
    other.admin("audit", "reset", "--yes")
    new_fb.set_secret("U")
    assert new_fb.json("audit", "verify")["ok"]
    assert not list(new_fb.home.glob("vault.db")) + list(new_fb.home.glob("audit.db"))
    postgres.stop()
    assert "already joined" in new_fb.admin("init", "--database", database_url).stdout


def test_a_stranger_does_not_join_and_no_key_file_is_made(new_fb, other, database_url):
    new_fb.admin("init", "--database", database_url)
    assert "cannot read the key file" in other.admin("init", "--database", database_url, status=125).stderr
    other.key_file.write_text(f"fb-key-1:{'0' * 64}")
    assert "does not open" in other.admin("init", "--database", database_url, status=125).stderr
    assert "no vault" in other.run("secret", "list", status=125).stderr


def test_a_backup_moves_in_and_out_and_replaces_nothing_unasked(own_fb, other, database_url, tmp_path):
    own_fb.set_secret("T")
    own_fb.admin("backup", saved := tmp_path / "saved")
    own_fb.admin("restore", saved, "--database", database_url, "--yes")
    own_fb.set_secret("NEWER")
    shutil.copy(own_fb.key_file, other.key_file)
    own_fb.admin("backup", newer := tmp_path / "newer")

    assert "--yes" in other.admin("restore", saved, "--database", database_url, status=None).stderr
    assert (
        "stop them" in other.admin("restore", saved, "--database", database_url, "--yes", status=125).stderr
    )
    assert "--database" in own_fb.admin("restore", saved, "--yes", status=125).stderr
    other.admin("restore", newer)
    assert [one["name"] for one in other.json("secret", "list")] == ["NEWER", "T"]
    own_fb.admin("restore", saved, "--database", database_url, "--yes")
    assert [one["name"] for one in own_fb.json("secret", "list")] == ["T"]
    assert len(list(own_fb.home.glob("replaced-*/vault.db"))) == 2
    assert own_fb.json("audit", "verify")["ok"]


def test_the_password_comes_from_a_file_or_a_prompt_and_is_never_shown(new_fb, other, database_url, tmp_path):
    url = database_url.replace("//fb@", "//guarded@")
    for wrong in (url, url.replace("@", ":Wrong-Marker@")):
        refusal = new_fb.admin("init", "--database", wrong, status=125, env={"PGPASSWORD": PASSWORD}).stderr
        assert ("passfile" in refusal, "Marker" in refusal, refusal.count("\n")) == (True, False, 1)
    (passfile := tmp_path / "pass").touch(0o600)
    passfile.write_text(f"*:*:*:guarded:{PASSWORD}\n")
    new_fb.admin("init", "--database", f"{url}?passfile={passfile}")
    new_fb.set_secret("T")

    terminal = pexpect.spawn(
        FB, ["--key-file", str(new_fb.key_file), "init", "--database", url], env=other.env
    )
    terminal.expect("Password")
    terminal.sendline(PASSWORD)
    shown = terminal.read().decode()
    assert ("Joined" in shown, PASSWORD in shown) == (True, False)
    assert other.json("secret", "list")[0]["name"] == "T"
    assert "already joined" in other.run("init", "--database", url).stdout
    assert (other.home / "database.json").stat().st_mode & 0o777 == 0o600
    assert PASSWORD not in (other.home / "broker.log").read_text()


def test_a_broker_starts_while_the_database_is_down(new_fb, database_url, postgres):
    new_fb.admin("init", "--database", database_url)
    postgres.stop()
    assert "cannot reach the database" in new_fb.run("secret", "list", status=125).stderr
    postgres.start()
    eventually(lambda: not new_fb.json("broker", "status")["locked"])
    new_fb.configure("user-home", "/elsewhere")
    new_fb.stop()
    assert new_fb.api("/config")["user-home"] == "/elsewhere"
