import pytest

from broker.policy import tools
from broker.policy.settings import DEFAULT_TEXT, parse


def trusted(text):
    return {status.tool for status in tools.list_tools(parse(text)) if status.trusted}


def test_trust_is_a_view_over_the_rules(machine):
    text = tools.untrust(tools.trust(DEFAULT_TEXT, "shell"), "mcp")
    assert trusted(text) == {"shell", "browser"}
    machine.use(text)
    assert machine.effect("frobnicate") == "allow"
    assert tools.reset(tools.trust_all(text)) == DEFAULT_TEXT


def test_trust_all_counts_only_in_a_thread(machine):
    machine.use(tools.trust_all(DEFAULT_TEXT))
    assert (machine.effect("frobnicate"), machine.effect("frobnicate", in_thread=True)) == ("ask", "allow")


def test_a_tool_that_always_asks_is_not_trusted():
    text = "rules: [{ask: mcp, match: '*'}]"
    assert (trusted(text), trusted(tools.trust(text, "mcp"))) == ({"browser"}, {"browser", "mcp"})


def test_credentials_are_not_a_tool():
    assert tools.tool_named(" write") == "write"
    with pytest.raises(ValueError, match="unknown tool"):
        tools.tool_named("secret")
