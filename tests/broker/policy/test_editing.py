import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.policy.editing import add_rules, remove_pattern, set_switch
from broker.policy.rules import Rule
from broker.policy.settings import DEFAULT_TEXT, parse
from broker.policy.yaml_tree import SettingsError

RULE = Rule("allow", "shell", ("make *",))
LAYOUTS = [
    "",
    "# only é",
    "rules:   # é\nswitches:\n",
    "rules: []  # é\nswitches: {}",
    "rules: [{ask: mcp, match: é},]\nswitches: {mcp: on}",
    '{"rules": []}',
    "\ufeff# é😀\r\nrules:\r\n- ask: mcp # é\r\n  match: x\r\nswitches:\r\n    mcp: yes # é\r\n",
    "rules:\n  - ask: mcp\n    match: x\n    reason: |\n      é\n# é\n",
    DEFAULT_TEXT,
]


@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
def test_edits_keep_everything_else(text):
    before = parse(text).rules.rules
    added = set_switch(add_rules(text, [RULE, RULE]), "mcp", False)
    assert parse(added).rules.rules == (*before, RULE)
    assert not parse(added).switches.mcp
    assert add_rules(added, [RULE]) == added
    removed = remove_pattern(added, "allow", "shell", "make *")
    assert parse(removed).rules.rules == before
    assert [removed.count(mark) for mark in "#é\ufeff"] == [text.count(mark) for mark in "#é\ufeff"]


@pytest.mark.parametrize(
    "match", ["[a, b, c]", "[a, c, b]", "\n  - a # kept\n  - b\n  - c", "b\n  regex: [a, c]"]
)
def test_one_pattern_of_several_is_removed(match):
    text = remove_pattern(f"rules:\n- ask: mcp\n  match: {match}\n", "ask", "mcp", "b")
    (rule,) = parse(text).rules.rules
    assert rule.match + rule.regex == ("a", "c")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("a \n\r#:-'\"[&\u2028\x85\x1b", min_size=1), st.sampled_from(LAYOUTS[:-1]))
def test_no_pattern_breaks_out_of_its_rule(tail, text):
    rule = Rule("allow", "mcp", ("x" + tail,))
    assert parse(add_rules(text, [rule])).rules.rules == (*parse(text).rules.rules, rule)


def test_an_edit_that_would_be_invalid_is_refused():
    with pytest.raises(SettingsError, match="bad pattern"):
        add_rules("", [Rule("deny", "shell", ("a && b",))])
    with pytest.raises(SettingsError, match="unknown key"):
        set_switch("", "yolo", True)
