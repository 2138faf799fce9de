import shlex

from broker.policy.editing import add_rules
from broker.policy.refusals import refusal, remedy
from broker.policy.rules import Rule


def wording(machine, text, function=refusal):
    return function(machine.decide(text), machine.policy, machine.context)


def test_the_suggested_command_allows_the_action(machine):
    text = """tool "it's" '$(x) *'"""
    *command, pattern = shlex.split(wording(machine, text, remedy))
    assert command == ["fb", "policy", "allow", "shell"]
    machine.use(add_rules("", [Rule("allow", "shell", (pattern,))]))
    assert machine.effect(text) == "allow"


def test_a_refusal_names_the_part_and_the_rule(machine):
    assert wording(machine, "ls; git push").splitlines() == [
        "this needs a person's approval: run ls; git push",
        "Part: run git push",
        "Rule: ask shell git push * (a push publishes work)",
        "To allow it, a person can run: fb policy edit",
        'The rules to add there: {"allow": "shell", "match": "git push", "despite": "git push *"}',
    ]


def test_a_refusal_is_short_and_printable(machine):
    assert "\x1b" not in wording(machine, "tool '\x1b[2J'")
    long = wording(machine, "$X " + "a" * 5000)
    assert len(long) < 1000
    assert "No rule can allow it" in long
