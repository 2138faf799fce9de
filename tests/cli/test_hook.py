import json
import os
import shlex
import signal
import subprocess

import pytest

from tests.support.fb import FB
from tests.support.permissions import (
    add_rule,
    answer,
    last_prompt,
    pending,
    queue_ask,
    shell_call,
    start_afresh,
    tool_call,
)

NO_WAIT = ("--timeout", "6")


@pytest.fixture(autouse=True)
def shipped_rules(fb):
    start_afresh(fb)


def reply(fb, agent, payload, *options, **how):
    printed = fb.run("hook", agent, *options, stdin=payload, **how).stdout
    return json.loads(printed)["hookSpecificOutput"] if printed else {}


def verdict(fb, agent, payload, *options, **how):
    return reply(fb, agent, payload, *options, **how).get("permissionDecision")


def blocked(fb, agent, payload, *options):
    done = fb.run("hook", agent, *options, stdin=payload, status=2)
    assert done.stdout == ""
    assert "fb" in done.stderr
    return done.stderr


@pytest.mark.parametrize("agent", ["claude", "codex", "kiro"])
def test_what_is_not_a_hook_call_blocks(fb, agent):
    good = json.loads(tool_call(fb, "shell" if agent == "kiro" else "Bash", {"command": "ls"}))
    wrong = [{"tool_input": {"command": ["ls"]}}, {"tool_input": None}, {"cwd": "relative"}, {"tool_name": 1}]
    bad = [b"", b"{", b"[]", b"{}", b"null", b"\xff\0", b"[" * 100_000]
    for payload in (*bad, *(json.dumps(good | change) for change in wrong)):
        blocked(fb, agent, payload)
    fb.run("hook", agent, stdin="\ufeff" + json.dumps(good))


def test_a_huge_call_blocks(fb):
    assert "32 MiB" in blocked(fb, "claude", shell_call(fb, "ls " + "x" * (33 << 20)))


@pytest.mark.parametrize("words", ["gemini", "claude --timeout", "claude --timeout x", "claude --other 1"])
def test_a_mistyped_hook_command_blocks(fb, words):
    agent, *options = words.split()
    assert "usage" in blocked(fb, agent, shell_call(fb, "ls"), *options)


def test_no_vault_blocks(new_fb):
    assert "fb init" in blocked(new_fb, "claude", shell_call(new_fb, "ls"))


def test_a_stopped_broker_or_an_endless_input_blocks_in_time(fb):
    pid = json.loads(fb.door("status")[0])["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        assert "in time" in blocked(fb, "claude", shell_call(fb, "ls"), "--timeout", "4")
    finally:
        os.kill(pid, signal.SIGCONT)
    with subprocess.Popen([FB, "hook", "kiro", "--timeout", "4"], env=fb.env, stdin=subprocess.PIPE) as hook:
        assert hook.wait(60) == 2


def test_a_broker_that_is_down_is_started_and_denies(fb):
    fb.stop()
    assert verdict(fb, "claude", shell_call(fb, "cat .env")) == "deny"


@pytest.mark.parametrize(
    "command", ["ls; " * 250_000, "echo " + "$(" * 5000 + ")" * 5000], ids=["1MB", "deep"]
)
def test_a_command_that_is_too_much_to_judge_asks(fb, command):
    assert verdict(fb, "claude", shell_call(fb, command)) == "ask"


def test_claudes_own_prompt_is_recorded_with_whether_it_ran(fb):
    assert verdict(fb, "claude", shell_call(fb, "make")) == "ask"
    assert pending(fb) == []
    reply(fb, "claude", shell_call(fb, "make", event="PostToolUse", session_id="another"))
    assert "ran" not in last_prompt(fb)
    reply(fb, "claude", shell_call(fb, "make", event="PostToolUse"))
    assert last_prompt(fb)["ran"]


@pytest.mark.parametrize(
    ("command", "mode"), [("make a", "bypassPermissions"), ("make b", "auto"), ("gh auth token", "default")]
)
def test_claudes_other_asks_wait_in_the_queue(fb, command, mode):
    said = blocked(fb, "claude", shell_call(fb, command, permission_mode=mode), *NO_WAIT)
    assert f"fb approvals allow {pending(fb)[0]['id']}" in said


def test_fb_does_not_vouch_for_what_it_may_not_see_all_of(fb):
    assert verdict(fb, "claude", shell_call(fb, "ls")) == "allow"
    for call in (
        tool_call(fb, "Bash", {"command": "ls", "dangerouslyDisableSandbox": True}),
        tool_call(fb, "Newer", {"path": "a"}),
        shell_call(fb, "touch a", permission_mode="plan"),
    ):
        assert reply(fb, "claude", call) == {}


def test_claudes_workspace_does_not_follow_its_cd(fb):
    call = shell_call(fb, "touch a", cwd=str(fb.folder / "elsewhere"))
    assert verdict(fb, "claude", call, env={"CLAUDE_PROJECT_DIR": str(fb.work)}) == "ask"


def test_no_interactive_refuses_at_once_with_a_remedy_that_works(fb):
    call = shell_call(fb, "make 'a b'")
    refusal = reply(fb, "claude", call, "--no-interactive")
    assert (refusal["permissionDecision"], pending(fb)) == ("deny", [])
    remedy = refusal["permissionDecisionReason"].partition("a person can run: fb ")[2]
    fb.admin(*shlex.split(remedy))
    assert verdict(fb, "claude", call, "--no-interactive") == "allow"


def test_codex_does_not_ask_again_what_a_person_approved_in_fb(fb):
    own_prompt = shell_call(fb, "make once", event="PermissionRequest")
    assert reply(fb, "codex", own_prompt) == {}
    answer(fb, queue_ask(fb, "make once"))
    assert reply(fb, "codex", shell_call(fb, "make once")) == {}
    assert reply(fb, "codex", own_prompt)["decision"] == {"behavior": "allow"}
    reply(fb, "codex", shell_call(fb, "make once", event="PostToolUse"))
    assert reply(fb, "codex", own_prompt) == {}


@pytest.mark.parametrize(
    ("before", "after", "shell", "write"),
    [
        ("preToolUse", "postToolUse", "execute_bash", "fs_write"),
        ("PreToolUse", "PostToolUse", "shell", "write"),
    ],
)
def test_kiro_in_both_spellings(fb, before, after, shell, write):
    assert verdict(fb, "kiro", tool_call(fb, shell, {"command": "ls"}, before)) == "allow"
    assert "deny read" in blocked(fb, "kiro", tool_call(fb, shell, {"command": "cat .env"}, before))
    in_own_folder = {"command": "cat credentials", "cwd": "../.aws"}
    assert "deny read" in blocked(fb, "kiro", tool_call(fb, shell, in_own_folder, before))
    settings = {"command": "create", "path": ".kiro/agents/a.json"}
    assert "deny write" in blocked(fb, "kiro", tool_call(fb, write, settings, before))

    asked = tool_call(fb, shell, {"command": "make"}, before)
    blocked(fb, "kiro", asked, *NO_WAIT)
    answer(fb, pending(fb)[0])
    assert verdict(fb, "kiro", asked) == "allow"
    reply(fb, "kiro", tool_call(fb, shell, {"command": "make"}, after))
    assert last_prompt(fb)["ran"]


def test_a_search_by_extension_is_asked_about_only_if_it_can_open_a_denied_file(fb):
    folder = fb.work / "searched"
    (folder / "api").mkdir(parents=True)
    (folder / "api/.env.local").touch()

    def search(glob):
        given = {"pattern": "x", "path": str(folder), "glob": glob, "output_mode": "content"}
        return verdict(fb, "claude", tool_call(fb, "Grep", given), "--no-interactive")

    assert {search(glob) for glob in ("*.py", "**/*.{ts,tsx}")} == {"allow"}
    assert {search(glob) for glob in ("", "*.{py,local}", "*.py,*", "*.py .env*", "!*.py")} == {"deny"}
    (folder / "link.py").symlink_to("api/.env.local")
    assert search("*.py") == "deny"


def test_a_deny_of_an_mcp_server_holds_though_kiro_blurs_its_name(fb):
    add_rule(fb, "deny", "mcp", "my_hub")
    blocked(fb, "kiro", tool_call(fb, "mcp_my_hub_delete_repo", {}))
    assert verdict(fb, "kiro", tool_call(fb, "mcp_my_notes_list", {})) == "allow"


def test_a_command_sent_to_a_folder_outside_the_workspace_asks(fb):
    elsewhere = json.dumps(json.loads(shell_call(fb, "git log -p")) | {"cwd": "/usr"})
    assert verdict(fb, "codex", elsewhere, "--no-interactive", "--project", ".") == "deny"
    assert verdict(fb, "codex", shell_call(fb, "git log -p"), "--no-interactive", "--project", ".") is None
