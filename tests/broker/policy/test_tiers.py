import pytest

from broker.policy.actions import Action
from broker.policy.rules import RuleSet
from broker.policy.tiers import scope_tiers


def tiers(machine, action):
    return scope_tiers(machine.decide(action), machine.policy, machine.context)


def grant(machine, action, position):
    machine.policy = machine.policy.adding(RuleSet(tiers(machine, action)[position].rules))


@pytest.mark.parametrize(
    ("action", "patterns"),
    [
        ("git pull --rebase", ["git pull --rebase", "git pull *", "git *", "*"]),
        ("tool -x", ["tool -x", "tool *", "*"]),
        ("t a 1 && ls && t a 2 | t b", ["t a 1, t a 2, t b", "t a *, t b *", "t *", "*"]),
        ("tool > /srv/a/b", ["tool, /srv/a/b", "tool *, /srv/a/b", "*, /srv/a/b"]),
        ("cat /srv/a/b /srv/a/c", ["/srv/a/b, /srv/a/c", "/srv/a", "*"]),
        (Action.file("write", "/srv/[a]*"), [r"/srv/\[a]\*", "/srv", "*"]),
        ("gh auth token", ["gh auth token"]),
        ("tool $X", []),
        ("$X", []),
        ("cat .env", []),
        ("ls", []),
        pytest.param("tool " + "-" * 5000, ["tool *", "*"], id="long"),
        (Action.http("PUT", "a", 443, "/x", "ask"), ["PUT a:443/x", "PUT a:443", "a:443"]),
        (Action.http("PUT", "a", 443, "/x/..", "ask"), ["PUT a:443", "a:443"]),
        (Action.connection("::1", 5432, public=False), ["[::1]:5432"]),
        (Action.connection("*", 5432, public=False), []),
        (Action.aws("kms:Decrypt", "r", default="ask"), ["kms:Decrypt r", "kms:Decrypt", "kms:*"]),
        (Action.aws("s3:Put", "", "b", "*", "ask"), [r"s3:Put s3://b/\*", "s3:Put s3://b", "s3:Put", "s3:*"]),
        (Action.injection("KEY", ["env"], pinned=False), []),
    ],
)
def test_tiers(machine, action, patterns):
    assert [", ".join(rule.match[0] for rule in tier.rules) for tier in tiers(machine, action)] == patterns


@pytest.mark.parametrize(
    ("action", "labels"),
    [
        (Action.secret("KEY", "gh"), ["this program", "any program"]),
        (Action.mcp("git", "log"), ["this tool", "this server", "entire tool"]),
        (Action.browser("https://a.example/x?y"), ["this path", "this host", "entire tool"]),
    ],
)
def test_tiers_answer_an_explicit_ask(machine, action, labels):
    machine.use_rules(f"ask: {action.capability}, match: '*'")
    assert [tier.label for tier in tiers(machine, action)] == labels


def test_a_star_in_a_command_stays_literal(machine):
    command = """tool '*' "it's *" ''"""
    grant(machine, command, 0)
    assert (machine.effect(command), machine.effect("""tool x "it's y" ''""")) == ("allow", "ask")


def test_a_grant_lifts_only_the_ask_that_prompted_it(machine):
    grant(machine, "git pull", 2)
    assert machine.effect("git push origin a") == "ask"
    grant(machine, "git push origin a", 0)
    assert (machine.effect("git push origin a"), machine.effect("git push origin b")) == ("allow", "ask")
