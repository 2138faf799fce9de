import json
import signal
import sqlite3
import subprocess
from contextlib import closing

from tests.support.fb import FB


def test_list_export_and_tail_show_the_same_records(fb):
    fb.set_secret("FIRST")
    [record] = fb.json("audit", "list", "--search", "FIRST")
    assert (record["action"], record["secrets"]) == ("secret set", ["FIRST"])
    assert record in map(json.loads, fb.run("audit", "export").stdout.splitlines())
    with subprocess.Popen([FB, "audit", "tail", "-n1", "--json"], env=fb.env, stdout=subprocess.PIPE) as tail:
        try:
            assert json.loads(tail.stdout.readline()) == record
            fb.set_secret("SECOND")
            assert json.loads(tail.stdout.readline())["secrets"] == ["SECOND"]
        finally:
            tail.send_signal(signal.SIGTERM)


def test_verify_and_doctor_report_an_edit_until_the_admin_resets_the_log(fb):
    assert fb.json("doctor")["mode"] == "bare"
    with closing(sqlite3.connect(fb.home / "audit.db")) as connection, connection:
        connection.execute("UPDATE audit SET body = '{}' WHERE seq = 2")
    done = fb.run("audit", "verify", "--json", status=125)
    assert json.loads(done.stdout) == {"ok": False, "records": 1, "problem": "record 2 was edited or moved"}
    assert "record 2 was edited" in fb.run("doctor", status=125).stdout
    fb.run("audit", "reset", "--yes", status=126)
    fb.admin("audit", "reset", "--yes")
    assert fb.json("audit", "verify")["ok"]
    assert fb.audit()[0]["action"] == "audit reset"


def test_an_unreadable_log_lends_nothing_and_names_the_way_out(fb):
    fb.set_secret("T", hosts=["api.test"])
    fb.stop()
    (fb.home / "audit.db").write_bytes(junk := b"junk" * 2000)
    [line] = fb.run("secret", "run", "-s", "T", "true", status=125).stderr.splitlines()
    assert "fb audit reset" in line
    fb.admin("audit", "reset", "--yes")
    fb.run("secret", "run", "-s", "T", "true")
    assert junk in [file.read_bytes() for file in fb.home.glob("replaced-*/audit.db")]
