import pytest

from broker.policy.actions import Action


@pytest.mark.parametrize(
    ("capability", "pattern", "text", "denied", "allowed"),
    [
        ("shell", "tool run *", "tool run", True, True),
        ("shell", "tool run *", "tool run a b", True, True),
        ("shell", "tool run *", "tool runner", False, False),
        ("shell", "tool run *", "tool 'run a'", True, False),
        ("shell", "tool run *", "/opt/tool run", True, False),
        ("shell", "tool run *", "tool run $X", True, False),
        ("shell", "tool * -f", "tool -f", True, False),
        ("shell", r"tool \*", "tool x", False, False),
        ("shell", 'tool "a *"', "tool 'a b'", True, True),
        ("read", "~/notes", "~/notes/a/b", True, True),
        ("read", "~/notes", "~/notes2", False, False),
        ("read", "~/notes", "~/NOTES", True, False),
        ("read", "~/notes", "~/notes/../x", False, False),
        ("read", "/srv/*", "/srv/a/b", True, False),
        ("read", "/srv/**/x.{md,txt}", "/srv/x.txt", True, True),
        ("read", "/srv/[!a-c]?", "/srv/bx", False, False),
        ("read", "/srv/[a-c]?", "//srv/bx", True, True),
        ("read", "*.pem", "a/b.pem", True, True),
        ("read", "*.pem", "/srv/b.pem", False, False),
        ("read", "**/*.pem", "/srv/b\udcff\n.pem", True, True),
        ("read", "src/a", "lib/src/a", False, False),
        ("http", "*.example.com", "GET a.b.example.com/x", True, True),
        ("http", "*.example.com", "GET evil.test/a.example.com", False, False),
        ("http", "put,POST Example.com:8443", "POST example.com:8443/x", True, True),
        ("http", "POST example.com", "GET example.com", False, False),
        ("http", "example.com:44", "GET example.com:443", False, False),
        ("aws", "s3:Get*", "s3:GetObject us-east-1 s3://b/k", True, True),
        ("aws", "s3:* eu-*", "s3:GetObject us-east-1 s3://eu-b", False, False),
        ("aws", "s3:* s3://b/pub", "s3:GetObject s3://b/pub/a b", True, True),
        ("aws", "s3:* s3://b/pub", "s3:GetObject s3://b/pub/../x", True, False),
        ("aws", "s3:* s3://b", "s3:GetObject s3://bb", False, False),
        ("mcp", "git", "git/log", True, True),
        ("mcp", "git/get_*", "git/log", False, False),
        ("secret", "GH_*", "GH_TOKEN gh", True, True),
        ("secret", "TOKEN gh", "TOKEN ./gh", True, False),
    ],
)
def test_what_a_pattern_matches(machine, capability, pattern, text, denied, allowed):
    for effect, expected in (("deny", denied), ("allow", allowed)):
        machine.use_rules(f"{effect}: {capability}, match: '{pattern}'")
        assert bool(machine.decide(Action.from_text(capability, text)).hits) == expected, effect


def test_a_regex_is_anchored_as_a_whole_and_never_backtracks(machine):
    machine.use_rules("deny: mcp, regex: ['a|b', '(x+)+y', '.*/drop_.*']")
    effects = [machine.effect(Action("mcp", text)) for text in ("b", "ab", "x" * 100_000, "db/drop_all")]
    assert effects == ["deny", "allow", "allow", "deny"]
