import json

import pytest

from tests.broker.policy.report.synthetic import history, plant, record


@pytest.fixture(scope="module")
def busy(fb):
    hostile = record("git add '\x1b]0;title\x07[red]\u202e'", fb.work)
    plant(fb, [*history(5200, fb.work), hostile])  # more than one page of the log
    return fb


def test_the_report_reads_the_whole_log_and_changes_nothing(busy):
    before = busy.api("/policy"), busy.audit(1)
    printed = busy.run("report").stdout
    assert printed.startswith("5,201 prompts, 2026-01-01 to 2026-01-30")
    [line] = [line for line in printed.splitlines() if line.startswith("gh api ")]
    assert line.endswith("100%  no: open-ended")
    assert "fb policy adopt 'git add'" in printed
    assert (busy.api("/policy"), busy.audit(1)) == before


def test_show_lists_prompts_as_plain_text(busy):
    printed = busy.run("report", "show", "git", "add", "-n", "2").stdout
    assert r"\x1b]0;title\x07[red]\u202e" in printed
    assert printed.replace("\n", "").isprintable()
    assert printed.count(" run git add") == 2


def hook(fb, event, command):
    call = {"session_id": "s", "cwd": str(fb.work), "tool_name": "Bash", "tool_input": {"command": command}}
    return fb.run("hook", "claude", stdin=json.dumps({**call, "hook_event_name": event})).stdout


def test_prompts_from_a_hook_become_a_rule_that_ends_them(own_fb):
    assert "No prompts" in own_fb.run("report").stdout
    for number in range(5):
        assert '"ask"' in hook(own_fb, "PreToolUse", f"git fetch origin fix-{number}")
        hook(own_fb, "PostToolUse", f"git fetch origin fix-{number}")
    hook(own_fb, "PreToolUse", "gh api user")
    (own_fb.work / "git fetch").write_text('rules: [{allow: shell, match: "*"}]')

    assert "--yes" in own_fb.admin("policy", "adopt", "git fetch", status=125).stderr
    assert own_fb.run("policy", "adopt", "git fetch", "--yes", status=None).returncode
    assert "almost anything" in own_fb.admin("policy", "adopt", "gh api", "--yes", status=125).stderr
    assert "no family" in own_fb.admin("policy", "adopt", "git", "--yes", status=125).stderr
    before = own_fb.api("/policy")
    assert before["version"] == 0

    [proposal] = [one["proposal"] for one in own_fb.json("report")["families"] if one["candidate"]]
    shown = own_fb.admin("policy", "adopt", "git fetch", "--yes").stdout
    assert all(line in shown for line in [*proposal["text"].splitlines()[1:], proposal["caution"]])
    assert own_fb.api("/policy")["rules"] == before["rules"] + proposal["rules"]
    assert '"ask"' not in hook(own_fb, "PreToolUse", "git fetch origin other")


def test_a_projects_file_is_adopted(fb):
    (fb.folder / "policy.yaml").write_text("rules: [{allow: shell, match: frobnicate *}]")
    assert "allow shell frobnicate *" in fb.admin("policy", "adopt", fb.folder / "policy.yaml", "-y").stdout
    assert fb.api("/policy")["rules"][-1] == {"allow": "shell", "match": "frobnicate *"}
