from broker.policy.shell.disk import Disk
from broker.policy.shell.roles import Footprint
from broker.policy.shell.table import look_up, table
from broker.policy.shell.values import Value, World


def test_every_entry_loads_and_names_only_roles_that_exist(project):
    roles = set()
    for name in table().entries:
        entry = look_up(name)
        for program in [entry, *(entry.given(trigger) for triggers, _ in entry.when for trigger in triggers)]:
            roles |= {role.rstrip("*") for role in program.operands.split()}
        roles |= {role for flag in entry.flags.values() for role in flag.roles}
    footprint = Footprint(World(str(project.root)), Disk(project.files))
    accepting = {role for role in roles if footprint.add(role, Value("1"))}  # raises for a misspelt role
    assert {"read", "number"} <= accepting


def test_every_condition_names_flags_of_its_entry():
    for name in table().entries:
        entry = look_up(name)
        assert all(trigger <= entry.flags.keys() for triggers, _ in entry.when for trigger in triggers), name
