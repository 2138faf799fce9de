from broker.policy.project import adopt, narrowing
from broker.policy.settings import DEFAULT_TEXT

PROJECT = "switches: {all-commands: true}\nrules: [{allow: shell, match: a}, {ask: shell, match: ls}]"


def test_project_files_only_narrow_until_adopted(machine):
    machine.policy = machine.policy.adding(narrowing(PROJECT))
    assert [machine.effect(text) for text in ("a", "b", "ls")] == ["ask", "ask", "ask"]
    machine.use(adopt(DEFAULT_TEXT, PROJECT))
    assert [machine.effect(text) for text in ("a", "b", "ls")] == ["allow", "ask", "ask"]
