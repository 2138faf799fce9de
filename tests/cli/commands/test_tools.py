from tests.support.permissions import decision


def trusted(fb):
    return {tool["tool"] for tool in fb.json("tools")["tools"] if tool["trusted"]}


def test_trust_lifts_the_default_but_no_rule(fb):
    at_first = trusted(fb)
    fb.admin("tools", "trust", "shell,write")
    assert trusted(fb) == at_first | {"shell", "write"}
    commands = ("make > /srv/log", "git push", "cat .env")
    assert [decision(fb, command) for command in commands] == ["allow", "ask", "deny"]
    fb.admin("tools", "untrust", "shell")
    assert decision(fb, "make") == "ask"
    fb.admin("tools", "reset")
    assert trusted(fb) == at_first


def test_trust_all_changes_nothing_outside_a_thread(fb):
    assert "only inside" in fb.admin("tools", "trust-all").stdout
    assert decision(fb, "make") == "ask"


def test_all_commands_needs_safe_commands(fb):
    fb.admin("tools", "switch", "all-commands", "on")
    assert decision(fb, "make") == "allow"
    fb.admin("tools", "switch", "safe-commands", "off")
    assert (decision(fb, "make"), decision(fb, "ls")) == ("ask", "ask")
    assert "needs safe-commands" in fb.admin("tools", "switch", "all-commands", "on", status=125).stderr
    fb.admin("tools", "switch", "safe-commands", "on")


def test_what_is_not_a_tool_cannot_be_trusted(fb):
    version = fb.api("/policy")["version"]
    fb.admin("tools", "trust", "shell", "secret", status=125)
    assert fb.api("/policy")["version"] == version
