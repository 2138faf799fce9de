import pytest

from broker.policy.settings import DEFAULT_TEXT, Switches, parse
from broker.policy.yaml_tree import SettingsError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nrulez: []", "line 2: unknown key 'rulez'"),
        ("rules: []\nrules: []", "line 2: duplicate key"),
        ("rules: x", "line 1: rules must be a list"),
        ("- x", "line 1: expected `key: value`"),
        ("switches:\n mcp: maybe", "line 2: expected true or false"),
        ("switches:\n safe-commands: no\n all-commands: yes", "line 3: all-commands needs"),
        ("rules:\n- deny: shel\n  match: x", "line 2: unknown capability"),
        ("rules:\n- {deny: shell, allow: shell, match: x}", "line 2: a rule needs exactly one"),
        ("rules:\n- deny: shell", "line 2: a rule needs match"),
        ("rules:\n- deny: shell\n  match: *", "line 3: .*needs quotes"),
        ("rules:\n- deny: shell\n  match:\n  - x\n  - a | b", "line 5: bad pattern .*one command"),
        ("rules:\n- deny: shell\n  match: a 'b", "line 3: .*not closed"),
        ("rules:\n- deny: shell\n  regex: (?=a)", "line 3: bad pattern"),
        ("rules:\n- deny: read\n  match: a[z-a]", "line 3: bad pattern"),
        ("rules:\n- deny: read\n  match: a{b", "line 3: .*not closed"),
        ("rules:\n- deny: read\n  match: $HOME/x", "line 3: .*not expanded"),
        ("rules:\n- deny: read\n  match: x\n  exclude: ../x", "line 4: .*cannot contain"),
        ("rules:\n- deny: http\n  match: a/b?c", "line 3: .*without a query"),
        ("rules:\n- deny: aws\n  match: s3", "line 3: .*SERVICE:OPERATION"),
        ("rules:\n- deny: shell\n  match: x\n  despite: y", "line 4: despite is for allow"),
        ("rules:\n- allow: read\n  match: x\n  recursive: on", "line 4: recursive is for"),
        ("rules:\n- deny: x\n- ask: y", "line 2: .*\nline 3: "),
        ("a: &a [x]\nb: [*a, *a]", "line 1: aliases"),
        ("rules: !!python/object:x {}", "line 1: .*tags"),
        ("rules: []\n---\nrules: []", "line 3: only one"),
        ("#\n\0", "line 2: not valid YAML"),
        pytest.param("[" * 100_000, "line 1: .*nest", id="deep"),
    ],
)
def test_errors_name_their_line(text, message):
    with pytest.raises(SettingsError, match=message):
        parse(text)


def test_windows_text_means_the_same():
    assert parse("\ufeff" + DEFAULT_TEXT.replace("\n", "\r\n")).rules.rules == parse(DEFAULT_TEXT).rules.rules


def test_the_shipped_switches_are_those_of_an_empty_file():
    assert parse(DEFAULT_TEXT).switches == parse("").switches == Switches()


def test_a_tab_is_named_as_the_fault():
    with pytest.raises(SettingsError, match=r"line 2.*not tabs"):
        parse("rules:\n\t- deny: shell\n")
