"""`fb secret run --env-file`, on files that were imported and on files that an agent wrote."""

import hashlib
import json
import shlex

import pytest

from tests.support.fb import MARKER
from tests.support.permissions import add_rule, answer, pending, start_afresh
from tests.support.programs import need
from tests.support.threads import inside, live_thread, need_lock

DIGEST = ("sh", "-c", 'printf %s "$QUEUE_URL" | sha256sum')


@pytest.fixture(autouse=True)
def nobody_waits(fb):
    start_afresh(fb)
    fb.configure("approval-wait", "0")


@pytest.fixture
def run(fb):
    def run(folder, *command, status=0):
        return fb.run("secret", "run", "--env-file", ".env", "--", *command, cwd=folder, status=status)

    return run


@pytest.fixture
def approve(fb, run):
    """Run a command that asks exactly one question, and answer yes. Returns the question and the output."""

    def approve(folder, *command):
        run(folder, *command, status=126)
        [question] = pending(fb)
        answer(fb, question)
        return question["action"], run(folder, *command).stdout

    return approve


def append(folder, line):
    with (folder / ".env").open("a") as file:
        file.write(f"{line}\n")


def test_brokered_references_and_settings_need_no_question(server, project, run):
    text = f"GREETING='hi $USER'\nCALL_KEY={MARKER}\nHTTPS_PROXY=http://localhost:1\n"
    folder = project(text, "--host", f"CALL_KEY={server.host}")
    append(folder, "LATE_SECRET=hunter2")
    done = run(
        folder, "sh", "-c", f'env; {need("curl")} -sf -H "Authorization: Bearer $CALL_KEY" {server.url}'
    )
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    assert "GREETING=hi $USER\n" in done.stdout
    assert not any(text in done.stdout for text in (MARKER, "hunter2", "fb://", "localhost:1\n"))
    assert all(f"{name} " in done.stderr for name in ("HTTPS_PROXY", "LATE_SECRET"))


def test_npm_run_dev_asks_once_and_a_restart_or_a_new_value_does_not_ask_again(fb, project, run, approve):
    folder = project("PORT=3000\nONE_SECRET=first-value\nTWO_SECRET=second-value\n")
    script = 'test "$ONE_SECRET" != "${ONE_SECRET%-value}" && echo "on $PORT with $TWO_SECRET"'
    (folder / "package.json").write_text(json.dumps({"scripts": {"dev": script}}))
    command = (need("npm"), "run", "dev", "--silent", "--offline", "--no-update-notifier")
    asked, printed = approve(folder, *command)
    assert "ONE_SECRET, TWO_SECRET" in asked
    assert printed.startswith("on 3000 with ")
    assert "second-value" not in printed
    fb.set_secret("ONE_SECRET", "rotated-value")
    fb.stop()
    assert run(folder, *command).stdout.startswith("on 3000")
    fb.admin("secret", "bind", "ONE_SECRET", "--forget-approvals", cwd=folder)
    run(folder, *command, status=126)


def test_a_yes_is_for_that_command_and_those_settings(fb, project, run, approve):
    folder = project("A=1\nEXACT_SECRET=some-value\n")
    approve(folder, "true")
    run(folder, "true", "more", status=126)
    append(folder, "NODE_OPTIONS=--require ./theirs.js")
    run(folder, "true", status=126)
    assert "with 'NODE_OPTIONS=--require ./theirs.js' A=1" in pending(fb)[-1]["action"]


def test_a_pin_does_not_cover_settings_and_no_yes_lifts_a_deny(fb, project, run, approve):
    folder = project("PINNED_SECRET=some-value\n")
    fb.admin("secret", "bind", "PINNED_SECRET", "--inject-into", "true", "--yes", cwd=folder)
    run(folder, "true")
    append(folder, "DB_HOST=theirs.test")
    approve(folder, "true")
    add_rule(fb, "deny", "secret", "PINNED_SECRET")
    assert "denied" in run(folder, "true", status=126).stderr


def test_a_reference_grants_nothing_by_itself(fb, project, run, approve):
    fb.set_secret("OTHER", hosts=["a.test"])
    first, second = (project("X=fb://OTHER\nY=fb://OTHER\n", name=name, imported=False) for name in "ab")
    asked, printed = approve(first, "sh", "-c", 'echo "$X $Y ${OTHER-unset}"')
    x, y, other = printed.split()
    assert "use OTHER as X" in asked
    assert (x, len(x), other) == (y, len(MARKER), "unset")
    assert x != MARKER
    run(first, "env")
    run(second, "env", status=126)
    append(first, "Z=fb://ABSENT")
    assert "line 3: Z refers" in run(first, "env", status=125).stderr


def test_projects_keep_their_own_values_and_worktrees_share(fb, project, git, run, approve, tmp_path):
    urls = {name: f"amqp://me:{name}-password@localhost/app" for name in ("blog", "shop")}
    digests = {name: hashlib.sha256(url.encode()).hexdigest() for name, url in urls.items()}
    blog, shop = (project(f"QUEUE_URL={url}\n", name=name) for name, url in urls.items())
    assert (shop / ".env").read_text() == "QUEUE_URL=fb://shop.QUEUE_URL\n"
    assert approve(blog, *DIGEST)[1].startswith(digests["blog"])
    assert approve(shop, *DIGEST)[1].startswith(digests["shop"])
    for words in (
        ["init"],
        ["add", ".env"],
        ["commit", "-m", "References"],
        ["worktree", "add", "../feature"],
    ):
        git(shop, *words)
    assert run(tmp_path / "feature", *DIGEST).stdout.startswith(digests["shop"])

    fb.admin("secret", "set", "QUEUE_URL", stdin="new", cwd=shop)
    assert "belongs to the project" in fb.admin("secret", "set", "QUEUE_URL", stdin="x", status=125).stderr
    assert run(blog, *DIGEST).stdout.startswith(digests["blog"])


def test_a_program_gets_its_projects_token_before_the_users_and_never_another_projects(fb, project):
    def lent(folder):
        fb.run("secret", "run", need("git"), "--version", cwd=folder)
        return [record for record in fb.audit() if record["event"] == "lease"][-1]["secrets"]

    fb.set_secret("GITHUB_TOKEN")
    assert lent(project(f"GITHUB_TOKEN={MARKER}\n")) == ["shop.GITHUB_TOKEN"]
    assert lent(fb.work) == ["GITHUB_TOKEN"]


def test_a_thread_resolves_its_covered_file_and_cannot_help_itself_to_another_files_secret(fb):
    need_lock()
    (fb.work / ".env").write_text(f"MODE=dev\nDEV_KEY={MARKER}\n")
    (fb.work / ".env.production").write_text(f"LIVE_KEY={MARKER}\n")
    for file, name in ((".env", "DEV_KEY"), (".env.production", "LIVE_KEY")):
        fb.admin("secret", "import", file, "--replace", "--yes", "--host", f"{name}=a.test")
    script = """
        fb secret run --env-file .env sh -c 'echo $MODE ${#DEV_KEY}'
        echo LIVE_KEY=fb://LIVE_KEY > mine; fb secret run --env-file mine true || echo $?
        fb secret run --env-file .env.production true || echo $?
    """
    assert inside(fb, script, "-s", "DEV_KEY").stdout.split() == ["dev", str(len(MARKER)), "126", "125"]


def test_in_a_thread_an_injected_command_is_asked_about_once_and_apart_from_outside(fb, project, run):
    need_lock()
    folder = project("PORT=3000\nINSIDE_SECRET=some-value\n", name="inside")
    words = ("sh", "-c", "echo $PORT ${#INSIDE_SECRET}")
    script = shlex.join(("fb", "secret", "run", "--env-file", ".env", *words))
    with live_thread(fb, "-s", "INSIDE_SECRET", cwd=folder) as thread:
        thread.run(script, status=126)
        [question] = pending(fb)
        answer(fb, question)
        assert thread.run(script).split() == ["3000", "10"]
    assert inside(fb, script, "-s", "INSIDE_SECRET", cwd=folder).stdout == "3000 10\n"
    run(folder, *words, status=126)
