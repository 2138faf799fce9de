"""Threads as people keep them: remembered options, stop and reload, notes, the board and requests."""

import json

from tests.support.fb import MARKER, eventually
from tests.support.permissions import add_rule
from tests.support.threads import inside, live_thread


def test_options_are_remembered_for_the_repository_and_its_worktrees(fb, repository, git):
    fb.set_secret("T", hosts=["api.example.test"])
    first = inside(fb, "true", "-s", "T", "--net", "strict", cwd=repository)
    assert len(first.stderr.splitlines()) == 1
    git(repository, "worktree", "add", "--quiet", "../second-tree")
    for folder in (repository, repository.parent / "second-tree"):
        again = fb.run("thread", "run", "printenv", "T", cwd=folder)
        assert f"writes ~/{folder.name}; lends T; network strict" in again.stderr
    assert git(repository, "status", "--porcelain", "--ignored") == ""
    fb.run("thread", "run", "--reset", "printenv", "T", cwd=repository, status=1)


def test_list_stop_and_rm(fb, project):
    with live_thread(fb, "--name", "worker", cwd=project) as thread:
        thread.run("touch ~/kept; fb note add remember")
        assert [one["name"] for one in json.loads(thread.run("fb thread list --json"))] == ["worker"]
        assert fb.json("thread", "show", "worker")["running"]
        assert "already running" in inside(fb, "true", "--name", "worker", status=125).stderr
        assert "stop it first" in fb.admin("thread", "rm", "worker", "--yes", status=125).stderr
        fb.run("thread", "stop", "worker")
        assert thread.process.wait(10) != 0
    fb.admin("thread", "rm", "worker", "--yes")
    assert "worker" not in fb.run("thread", "list").stdout
    assert (
        inside(fb, "test ! -e ~/kept; fb note list --json", "--name", "worker", cwd=project).stdout == "[]\n"
    )


def test_a_deny_arrives_at_once_and_an_allow_with_reload(fb, project):
    with live_thread(fb, "--name", "ruled", cwd=project) as thread:

        def decided(command):
            return json.loads(thread.run(f"fb policy check --json -- '{command}'", status=None))["decision"]

        add_rule(fb, "allow", "shell", "deploy *")
        add_rule(fb, "deny", "shell", "ls -R")
        assert (decided("deploy now"), decided("ls -R")) == ("ask", "deny")
        fb.admin("thread", "reload", "ruled")
        assert decided("deploy now") == "allow"


def test_notes_and_cards_from_inside_and_outside(fb, project):
    inside(fb, r"printf 'first\n\033[31mred' | fb note add; fb board add write tests", cwd=project)
    assert fb.run("note", "show", "1", cwd=project).stdout == "first\n\\x1b[31mred\n"
    fb.run("board", "move", "2", "doing", cwd=project)
    fb.run("note", "edit", "1", "changed", "--thread", project.name)
    seen = inside(fb, "fb note list; fb board list; fb note rm 1; fb board rm 2", cwd=project).stdout
    assert "person  changed" in seen
    assert "doing   write tests" in seen
    assert "no card 2" in fb.run("board", "move", "2", "done", cwd=project, status=125).stderr
    assert "--thread" in fb.run("note", "list", cwd=fb.folder, status=125).stderr


def test_a_requested_secret_reaches_the_running_thread(fb, project, server):
    with live_thread(fb, cwd=project) as thread:
        thread.send(f"fb secret request NEW_KEY --why 'to call the API' --host {server.host}")
        [asked] = eventually(lambda: fb.api("/threads/requests"))
        assert (asked["thread"], asked["why"]) == (project.name, "to call the API")
        fb.admin("secret", "fulfil", "NEW_KEY", "--yes", stdin=MARKER)
        assert "NEW_KEY is ready" in thread.result()
        fetch = f'curl -s -H "Authorization: Bearer $NEW_KEY" {server.url}'
        assert thread.run(f"fb secret run --no-interactive -s NEW_KEY sh -c '{fetch}'") == "ok"
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"


def test_a_refused_request_says_so(fb, project):
    with live_thread(fb, cwd=project) as thread:
        thread.send("fb secret request UNWANTED --why because")
        eventually(lambda: fb.api("/threads/requests"))
        fb.admin("secret", "fulfil", "--refuse")
        assert "was refused" in thread.result(126)
    assert "secret request" in fb.run("audit", "list").stdout
    fb.run("audit", "verify")


def test_an_agent_cannot_choose_the_host_of_a_well_known_secret(fb):
    fb.run("secret", "request", "GITHUB_TOKEN", "--why", "x", "--host", "evil.test", "--no-wait", status=126)
    fb.admin("secret", "fulfil", "GITHUB_TOKEN", "--yes", stdin=MARKER)
    hosts = fb.json("secret", "show", "GITHUB_TOKEN")["hosts"]
    assert "api.github.com" in hosts
    assert "evil.test" not in hosts


def test_doctor_names_the_promise_that_holds(fb):
    assert json.loads(inside(fb, "fb doctor --json").stdout)["mode"] == "thread"
    assert "kernel lock for threads is available" in fb.run("doctor").stdout


def test_the_folders_env_file_is_resolved_and_grants_nothing_by_itself(fb, project):
    fb.set_secret("ELSEWHERE", hosts=["api.example.test"])
    token = "ghp_Zk3f9QpLm2Xv7Rt5Yb8Nc1Wd4Hs6Jg0Ae2Ui"
    (project / ".env").write_text(f"PORT=3000\nGITHUB_TOKEN={token}\n")
    assert inside(fb, "echo $PORT $GITHUB_TOKEN", cwd=project).stdout == "3000\n"
    fb.admin("secret", "import", ".env", "--replace", "--yes", cwd=project)
    with (project / ".env").open("a") as file:
        file.write("TAKEN=fb://ELSEWHERE\n")
    done = inside(fb, "echo $PORT $GITHUB_TOKEN $TAKEN $ELSEWHERE", cwd=project)
    port, placeholder = done.stdout.split()
    assert (port, placeholder[:4], placeholder == token) == ("3000", "ghp_", False)
    assert "TAKEN left out" in done.stderr
