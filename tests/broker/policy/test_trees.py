from broker.policy import trees
from broker.policy.actions import Action

TRUSTING = {"in_thread": True, "trust_all": True}


def tree(capability, path):
    return Action.file(capability, path, recursive=True)


def test_a_search_over_a_denied_file_needs_a_person(machine):
    assert machine.effect("grep -r KEY .") == "allow"
    machine.create("api/deep/.env")
    assert machine.effect("grep -r KEY .") == machine.effect("grep -r KEY .", **TRUSTING) == "ask"
    assert machine.effect("grep -r KEY src") == "allow"
    assert machine.effect("grep -r KEY .", denied_files_hidden=True) == "allow"


def test_a_search_follows_links_and_survives_loops(machine):
    (machine.app / "src/loop").symlink_to(machine.app)
    assert machine.effect(tree("read", "src")) == "allow"
    machine.create("~/.aws/credentials")
    (machine.app / "src/cloud").symlink_to(machine.home / ".aws")
    assert machine.effect(tree("read", "src")) == "ask"
    assert machine.effect(tree("delete", "src"), **TRUSTING) == "allow"  # removes only the links


def test_deleting_a_parent_of_a_protected_path_is_denied(machine):
    assert machine.effect("rm -r .claude", **TRUSTING) == "allow"
    machine.create(".claude/settings.json")
    assert machine.effect("rm -r .claude", **TRUSTING) == "deny"
    assert machine.effect("mv .claude elsewhere", **TRUSTING) == "deny"


def test_copying_a_tree_could_create_a_protected_path(machine):
    assert (machine.effect(tree("write", ".claude")), machine.effect(tree("write", "src"))) == (
        "ask",
        "allow",
    )


def test_a_named_path_is_found_where_the_walk_does_not_go(machine):
    machine.use_rules("deny: write, match: $FB", "allow: delete, match: '*'")
    machine.create("node_modules/a/key")
    protected = (str(machine.app / "node_modules/a/key"),)
    assert machine.effect(tree("delete", "."), protected=protected) == "deny"


def test_a_tree_too_large_to_check_asks(machine, monkeypatch):
    monkeypatch.setattr(trees, "MAX_ENTRIES", 5)
    machine.create(*(f"src/{n}" for n in range(6)))
    assert machine.effect(tree("read", "src")) == "ask"


def test_an_allow_must_cover_the_whole_tree(machine):
    machine.use_rules(
        "allow: read, match: [/srv/a/*, /srv/b]", "allow: read, match: /srv/c, exclude: /srv/c/x"
    )
    assert [machine.effect(tree("read", f"/srv/{name}/y")) for name in "abc"] == ["ask", "allow", "ask"]
