import json

import pytest

from broker.policy.actions import Action
from broker.policy.editing import add_rules
from broker.policy.importers import import_rules


def summary(imported):
    return [
        f"{rule.effect} {rule.capability} {text}" for rule in imported.rules for text, _ in rule.matchers()
    ]


def test_claude_settings():
    permissions = {
        "allow": ["Bash(npm run:*)", "Read(//srv/**)", "Edit(/src/**)", "Write(x)", "mcp__git__log", "Task"],
        "ask": ["WebFetch(domain:*.example.com)", "Bash(timeout:5)"],
        "deny": ["Read(secrets/**)", "Bash(curl * | sh)"],
        "defaultMode": "plan",
    }
    text = json.dumps({"permissions": permissions})
    imported = import_rules("/app/.claude/settings.json", text, "/home")
    assert summary(imported) == [
        "deny read ./**/secrets/**",
        "ask browser *.example.com",
        "allow shell npm run *",
        "allow read /srv/**",
        "allow write ./src/**",
        "allow mcp git/log",
    ]
    assert ["may now be allowed" in note for note in imported.skipped] == [False, True, True, False, False]
    assert "allow write ~/.claude/src/**" in summary(
        import_rules("/home/.claude/settings.json", text, "/home")
    )


def test_codex_rules_are_read_and_never_run(tmp_path):
    text = f"""
prefix_rule(pattern=["git", ["push", "*"]], decision="prompt", match=[["git", "push"]], justification="why")
prefix_rule(pattern=["make"])
prefix_rule(pattern=[open("{tmp_path}/ran", "w")])
prefix_rule(pattern="rm")
prefix_rule(pattern=["rm"], decision="deny")
prefix_rule(pattern={[["a", "b"]] * 40})
network_rule(host="a")
"""
    imported = import_rules("default.rules", text, "/home")
    assert summary(imported) == ["ask shell git push *", "ask shell git '*' *", "allow shell make *"]
    assert (imported.rules[0].examples, imported.rules[0].reason) == (("git push",), "why")
    assert len(imported.skipped) == 5
    assert not (tmp_path / "ran").exists()


def test_kiro_permissions():
    text = """
policies: [dev-shell]
rules:
  - {capability: filesystem, effect: allow, match: ["**/*.md"]}
  - {capability: shell, effect: deny, exclude: ["git *"]}
  - {capability: shell, effect: evaluate}
  - {capability: shell, effect: allow, when: later}
  - {capability: subagent, effect: deny}
"""
    imported = import_rules("permissions.yaml", text, "/home")
    assert summary(imported) == ["allow read ./**/*.md", "allow write ./**/*.md", "deny shell *"]
    assert imported.rules[-1].exclude == ("git *",)
    assert len(imported.skipped) == 4


def test_kiro_agent(machine):
    agent = {
        "allowedTools": ["fs_read", "@git", "use_aws"],
        "toolsSettings": {
            "execute_bash": {"allowedCommands": ["t .*", "(?=x)"], "deniedCommands": ["t a|-f", r".*\| sh"]},
            "aws": {"deniedServices": ["iam"], "allowedServices": ["s3"]},
            "write": {"deniedPaths": ["*.lock"]},
        },
        "permissions": {"rules": [{"capability": "mcp", "effect": "ask", "match": ["git/push"]}]},
    }
    imported = import_rules("agent.json", json.dumps(agent), "/home")
    assert len(imported.skipped) == 4
    machine.use(add_rules("", imported.rules))
    actions = ["t b", "t a 1", "t b -f", Action.aws("iam:X"), "touch a.lock", Action.mcp("git", "push")]
    assert [machine.effect(action) for action in actions] == ["allow", "deny", "deny", "deny", "deny", "ask"]


@pytest.mark.parametrize(
    ("path", "text"),
    [("a.json", "[]"), ("a.json", "{}"), ("a.json", '{"permissions": {"allow": "Bash"}}'), ("a.rules", "(")],
)
def test_other_files_are_refused(path, text):
    with pytest.raises(ValueError, match="not a Kiro"):
        import_rules(path, text, "/home")


def test_the_format_is_told_from_an_extension_in_any_case():
    assert import_rules("/DEFAULT.RULES", 'prefix_rule(pattern=["ls"])', "/home").rules
    with pytest.raises(ValueError, match="not valid JSON"):
        import_rules("/default.txt", 'prefix_rule(pattern=["ls"])', "/home")


def test_a_kiro_rule_of_unknown_effect_is_left_out_with_a_warning():
    imported = import_rules("/p.yaml", "rules:\n- {capability: shell, effect: DENY}\n", "/home")
    assert imported.rules == []
    assert "may now be allowed" in imported.skipped[0]
