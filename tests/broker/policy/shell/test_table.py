import botocore.session
from botocore import xform_name

from broker.policy.shell.disk import Disk
from broker.policy.shell.model import Safety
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


def test_aws_entries_name_operations_that_exist():
    session = botocore.session.get_session()
    calls = [name.split()[1:] for name in table().entries if name.startswith("aws ") and name.count(" ") == 2]
    safe = [
        (service, call)
        for service, call in calls
        if look_up(f"aws {service} {call}").safety is Safety.READ_ONLY
    ]
    missing = {
        f"{service} {call}"
        for service, call in safe
        if service != "configure"
        and call
        not in (
            xform_name(name, "-")
            for name in session.get_service_model(service.replace("s3api", "s3")).operation_names
        )
    }
    assert missing == {"s3 ls", "logs tail"}  # the CLI's own
