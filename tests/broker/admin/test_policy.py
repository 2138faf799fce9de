import pytest

from tests.support.permissions import add_rule, decision, start_afresh


@pytest.fixture(autouse=True)
def shipped_rules(fb):
    start_afresh(fb)


def test_each_change_is_a_version_with_a_diff_and_outlives_the_broker(fb):
    version = fb.api("/policy")["version"]
    fb.admin("policy", "deny", "shell", "ls *")
    assert "Nothing changed" in fb.admin("policy", "deny", "shell", "ls *").stdout
    fb.stop()
    assert fb.json("policy", "check", "ls")["rule"] == "deny shell ls *"
    fb.admin("policy", "rm", "deny", "shell", "ls *")
    added, removed = fb.json("policy", "history", "-n", "2")
    assert (added["version"], removed["version"]) == (version + 1, version + 2)
    assert "+    match: ls *" in added["diff"]
    assert "-    match: ls *" in removed["diff"]
    assert decision(fb, "ls") == "allow"


def test_a_bad_edit_names_its_line_and_keeps_the_old_rules(fb):
    before = fb.api("/policy")
    draft = fb.folder / "draft.yaml"
    draft.write_text("rules:\n  - allow: shell\n    mach: '*'\n")
    assert "line 3" in fb.admin("policy", "edit", draft, status=125).stderr
    assert "line 3" in fb.admin("policy", "edit", env={"EDITOR": f"cp {draft}"}, status=125).stderr
    assert "bad pattern" in fb.admin("policy", "allow", "shell", "--regex", "(", status=125).stderr
    draft.write_text("\n")
    assert "empty" in fb.admin("policy", "edit", draft, status=125).stderr
    assert fb.api("/policy") == before


def test_an_edit_of_an_older_version_is_refused(fb):
    stale = fb.api("/policy")
    add_rule(fb, "deny", "shell", "ls *")
    with pytest.raises(AssertionError, match="changed while you were editing"):
        fb.api("/policy/text", {"text": stale["text"], "based_on": stale["version"]})
    assert decision(fb, "ls") == "deny"


def test_examples_are_checked(fb):
    fb.run("policy", "test")
    text = "rules:\n  - deny: shell\n    match: ls\n    examples: pwd\n"
    fb.api("/policy/text", {"text": text, "based_on": fb.api("/policy")["version"]})
    assert "line 2: pwd" in fb.run("policy", "test", status=125).stdout


def test_an_import_takes_effect_and_lists_what_it_left(fb):
    file = fb.folder / "settings.json"
    file.write_text('{"permissions": {"allow": ["Bash(make:*)"], "deny": ["Agent(Explore)"]}}')
    assert "Not carried over: deny Agent(Explore)" in fb.admin("policy", "import", file, "--yes").stdout
    assert decision(fb, "make all") == "allow"


def test_a_new_rule_that_loses_to_another_says_so(fb):
    assert (
        "`ask shell git push *` still wins"
        in fb.admin("policy", "allow", "shell", "git push origin *").stdout
    )
    assert "`deny read **/.env` still wins" in fb.admin("policy", "allow", "read", ".env").stdout
    assert "wins" not in fb.admin("policy", "deny", "shell", "git push *").stdout


def test_a_mistake_on_the_command_line_names_no_line_of_the_file(fb):
    assert fb.admin("policy", "allow", "shell", "a | b", status=125).stderr.startswith("fb: bad pattern")
    assert "URL" in fb.run("policy", "check", "--as", "http", "a b c", status=125).stderr
