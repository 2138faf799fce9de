import re

import pytest

from tests.support.fb import MARKER
from tests.support.terminal import converse
from tests.support.threads import live_thread

TOKEN = "ghp_" + "a1B2" * 9
ENV = (
    f"\ufeff# Local settings\r\nPORT=3000\r\nexport GITHUB_TOKEN={TOKEN} # the bot's\r\n\r\n"
    f"SESSION_SECRET='{MARKER}$HOME'\r\nSIGNING_KEY=\"two\r\nlines\"\r\n"
    f"AWS_ACCESS_KEY_ID=AKIA{'B' * 16}\r\nAWS_SECRET_ACCESS_KEY={'s3cr3t/+' * 5}\r\n"
)


def test_preview_replace_and_undo(fb, project):
    folder = project(ENV, imported=False)
    file = folder / ".env"
    file.chmod(0o640)
    done = fb.admin("secret", "import", ".env", "--replace", "--yes", cwd=folder)
    for row in (
        "2 +PORT +setting",
        "3 +GITHUB_TOKEN +brokered secret +api.github.com",
        "5 .* secret, no host",
    ):
        assert re.search(row, done.stdout)
    assert file.read_bytes().decode() == (
        "\ufeff# Local settings\r\nPORT=3000\r\nexport GITHUB_TOKEN=fb://GITHUB_TOKEN # the bot's\r\n\r\n"
        "SESSION_SECRET='fb://SESSION_SECRET'\r\nSIGNING_KEY=\"fb://SIGNING_KEY\"\r\n"
        "AWS_ACCESS_KEY_ID=fb://AWS\r\nAWS_SECRET_ACCESS_KEY=fb://AWS\r\n"
    )
    assert (list(folder.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o640)
    kept = [path.read_bytes() for path in fb.folder.rglob("*") if path.is_file()]
    for value in (TOKEN, MARKER):
        assert not any(value.encode() in content for content in (*kept, (done.stdout + done.stderr).encode()))

    fb.run("secret", "import", ".env", "--undo", "--yes", cwd=folder, status=126)
    assert TOKEN not in fb.admin("secret", "import", ".env", "--undo", "--yes", cwd=folder).stdout
    assert (file.read_bytes().decode(), file.stat().st_mode & 0o777) == (ENV, 0o600)
    assert "Already had 4 secrets" in fb.admin("secret", "import", ".env", "--yes", cwd=folder).stdout


def test_undo_gives_back_only_what_came_from_that_file(fb, project):
    fb.set_secret("NOT_FROM_HERE")
    folder = project("UNDO_SECRET=mine\n")
    planted = "X=fb://NOT_FROM_HERE\nY=fb://UNDO_SECRET\n"
    (folder / ".env").write_text(f"UNDO_SECRET=fb://UNDO_SECRET\n{planted}")
    fb.admin("secret", "import", ".env", "--undo", "--yes", cwd=folder)
    assert (folder / ".env").read_text() == f"UNDO_SECRET=mine\n{planted}"


def test_undo_waits_for_the_end_of_a_thread_that_sees_the_file(fb, project):
    folder = project("WATCHED_SECRET=mine\n")
    with live_thread(fb, "--name", "watcher", cwd=folder):
        done = fb.admin("secret", "import", ".env", "--undo", "--yes", cwd=folder, status=125)
    assert "`fb thread stop watcher`" in done.stderr
    assert (folder / ".env").read_text() == "WATCHED_SECRET=fb://WATCHED_SECRET\n"


def test_nothing_changes_without_a_yes_and_the_proof(fb, project):
    folder = project("UNASKED_SECRET=abc\n", imported=False)
    fb.admin("secret", "import", ".env", "--replace", cwd=folder, status=125)
    fb.run("secret", "import", ".env", "--replace", "--yes", cwd=folder, status=126)
    assert (folder / ".env").read_text() == "UNASKED_SECRET=abc\n"
    assert b"UNASKED_SECRET" not in fb.door("secrets")[0]


def test_a_second_import_keeps_the_binding_and_one_misfit_stops_it_all(fb, project):
    folder = project(f"BOUND_KEY={MARKER}\n", "--host", "BOUND_KEY=a.test")
    (folder / ".env").write_text("FIRST_SECRET=abc\nBOUND_KEY=tiny\n")
    done = fb.admin("secret", "import", ".env", "--replace", "--yes", cwd=folder, status=125)
    assert "nothing was imported" in done.stderr
    assert b"FIRST_SECRET" not in fb.door("secrets")[0]
    project(f"BOUND_KEY={MARKER}2\n")
    stored = fb.json("secret", "show", "BOUND_KEY")
    assert (stored["version"], stored["hosts"]) == (2, ["a.test"])


def test_it_ends_with_what_is_still_readable(fb, project, git):
    text = '# OLD_SECRET=hunter1\nTWICE_SECRET=hunter2\nTWICE_SECRET=hunter3\nBROKEN="hunter4\n'
    text += "LOGIN=me/hunter3\n"
    folder = project(text, imported=False)
    git(folder, "init")
    git(folder, "add", ".env")
    done = fb.admin("secret", "import", ".env", "--replace", "--yes", cwd=folder)
    assert "line 4 cannot be read" in done.stderr
    ending = done.stdout.partition("Still readable")[2]
    for words in ("line 1, 2: commented out", "line 4: could not", "line 5: repeats", "git tracks it"):
        assert words in ending
    assert "hunter" not in done.stdout + done.stderr
    assert (folder / ".env").read_text() == text.replace("=hunter3", "=fb://TWICE_SECRET")


def test_a_json_map_in_a_terminal(fb):
    file = fb.work / "secrets.json"
    file.write_text('{"MAP_TOKEN": "hunter2", "DEBUG": true}')
    arguments = ("--key-file", fb.key_file, "secret", "import", file.name, "--replace")
    assert "hunter2" not in converse(fb, *arguments, dialogue=("Import 1 secret, and leave", "y"))
    assert file.read_text() == '{"MAP_TOKEN": "fb://MAP_TOKEN", "DEBUG": true}'


def test_values_from_another_managers_command(fb, server, tmp_path):
    (tmp_path / "value").write_text(f"{MARKER}\n")
    done = fb.admin(
        "secret",
        "import",
        "--from-command",
        f"cat {tmp_path}/value",
        "--name",
        "MOVED",
        "--host",
        server.host,
    )
    assert MARKER not in done.stdout + done.stderr
    lease = fb.lease("MOVED")
    with lease.http() as client:
        client.get(server.url, headers={"Authorization": lease["MOVED"]})
    assert server.seen[0].headers["authorization"] == MARKER
    done = fb.admin("secret", "import", "--yes", "--from-command", "printf 'A_SECRET=1a\\nMODE=x\\n'")
    assert "Stored 1 secret: A_SECRET" in done.stdout
    assert "settings: MODE" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--from-command", "echo hunter2; exit 3", "--name", "X"], "status 3"),
        (["--from-command", "echo hunter2=="], "--name"),
        (["--from-command", "yes", "--name", "X"], "limit of 1 MiB"),
        (["absent.env"], "No such file"),
        (["a.env", "--discover"], "give one of"),
    ],
)
def test_one_clear_line(fb, arguments, words):
    done = fb.admin("secret", "import", "--yes", *arguments, status=125)
    assert words in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
