from broker.door.operations import OPERATIONS


def test_invariant_1_the_agent_door_has_these_operations_and_no_others():
    assert {name.decode() for name in OPERATIONS} == {
        *("run", "hook", "check", "presign", "secrets", "status", "ping", "lock", "stop"),
        *("threads", "thread-stop", "thread-start", "thread-attach", "thread-finish"),
        *("desk", "secret-request", "rules"),
    }
