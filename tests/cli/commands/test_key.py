import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support.fb import MARKER
from tests.support.terminal import CHOOSE, PROVE, converse


def test_no_request_fails_during_rotations_and_the_log_still_verifies(fb, lease, server):
    before = fb.json("key", "status")["key_number"]
    with ThreadPoolExecutor() as pool, lease.http() as client:
        rotations = pool.submit(lambda: [fb.admin("key", "rotate").stdout for _ in range(2)])
        while not rotations.done():
            reply = client.get(f"https://{server.host}/", headers={"Authorization": f"Bearer {lease['T']}"})
            assert reply.status_code == 200
    assert "unchanged, and so are earlier backups" in rotations.result()[0]
    assert {request.headers["authorization"] for request in server.seen} == {f"Bearer {MARKER}"}
    fb.stop()
    assert fb.json("key", "status")["key_number"] == before + 2
    assert fb.json("audit", "verify")["ok"]


def test_slots_come_and_go(fb):
    converse(fb, "--key-file", fb.key_file, "key", "passwd", dialogue=CHOOSE)
    converse(fb, "key", "slots", "add", "key-file", "spare.key", dialogue=PROVE)
    [spare] = [one for one in fb.json("key", "slots") if one["location"] == {"path": f"{fb.work}/spare.key"}]
    fb.run("--key-file", "spare.key", "key", "slots", "rm", spare["id"], "--yes")
    assert "does not open" in fb.run("--key-file", "spare.key", "key", "rotate", status=125).stderr
    assert "no OS keyring" in fb.admin("key", "slots", "add", "keyring", status=125).stderr


def test_a_damaged_slot_can_be_listed_and_removed(fb):
    with closing(sqlite3.connect(fb.home / "vault.db")) as connection, connection:
        connection.execute("INSERT INTO slots VALUES ('bad', 'key-file', '{', 'never', x'00', x'00')")
    assert "bad" in fb.run("key", "slots").stdout
    assert "fb key slots rm bad" in fb.admin("key", "rotate", status=125).stderr
    fb.admin("key", "slots", "rm", "bad", "--yes")
    fb.admin("key", "rotate")


def test_a_rotation_names_the_vault_that_a_restore_set_aside(own_fb):
    assert "earlier vault" not in own_fb.admin("key", "rotate").stdout
    own_fb.admin("backup", "saved")
    own_fb.admin("restore", "saved", "--yes")
    [replaced] = own_fb.home.glob("replaced-*")
    assert str(replaced) in own_fb.admin("key", "rotate").stdout
