"""The shared board without processes: what a device may put on it, and how a broker mirrors it."""

import time

import pytest

from broker.errors import Refusal
from broker.permissions.callers import caller_elsewhere
from broker.permissions.gate import Gate
from broker.permissions.rulebook import Rulebook, checked
from broker.policy.rules import Rule, RuleSet
from broker.team import vetting
from broker.team.board import Ask, Board, Changes
from broker.team.devices import Device
from broker.team.mirror import Mirror
from broker.team.occupancy import Occupancy, origin_of
from tests.support.team import ask_of

DEVICE = Device("one", "dev", (), "", 0)
CALLER = caller_elsewhere({}, "/", "/")
RULEBOOK = Rulebook(0, "", checked("rules: []"))


@pytest.fixture
def gate():
    return Gate(RULEBOOK, None, list)


def posted(board, *asks):
    now = time.time()
    return board.after(vetting.admissible(board, Changes(asks=asks), DEVICE, now), now)


def offered(gate, *tiers):
    ask = Ask(**ask_of("one", "abc123", tiers=tiers))
    return vetting.offered(ask, gate.policy(CALLER), CALLER.context)


def allow(pattern, capability="shell", **more):
    return Rule("allow", capability, (pattern,), **more)


def test_a_label_names_one_scope(gate):
    assert len(offered(gate, ("full command", [allow("*")]), ("full command", [allow("make")]))) == 1


def test_a_scope_says_which_ask_rules_it_silences(gate):
    [tier] = offered(gate, ("base command", [allow("git *", despite=("git push *",))]))
    assert tier.label == "base command (silences `git push *`)"


@pytest.mark.parametrize(
    "rule",
    [
        allow("*", "secret"),
        allow("*", "http"),
        allow("'"),
        allow("make", regex=(".*",)),
        allow("make", reason="unseen"),
        Rule("allow", "shell", ("make", "*")),
        Rule("allow", "shell"),
        Rule("deny", "shell", ("*",)),
    ],
)
def test_a_scope_of_a_command_holds_nothing_else(gate, rule):
    assert not offered(gate, ("full command", [allow("make"), rule]))


def test_no_shape_of_ask_gets_past_a_devices_room():
    large = "x" * vetting.MAX_BYTES
    assert not posted(Board(), ask_of("one", "abc123", cwd=large, used=True)).asks
    twice = posted(Board(), ask_of("one", "abc123", cwd=large), ask_of("one", "abc123"))
    assert twice.asks["abc123"].cwd == "/"
    asks = [ask_of("one", f"{number:06}") for number in range(vetting.MAX_ASKS)]
    full = posted(posted(Board(), *asks), *(ask | {"used": True} for ask in asks))
    with pytest.raises(Refusal, match="too many"):
        posted(full, ask_of("one", "abc123"))


def test_a_grant_that_ended_does_not_come_back(gate):
    mirror = Mirror(gate, "host a: ")
    gate.grant("thread t", RuleSet([allow("make")]), 60)
    news = mirror.outgoing()
    gate.end_scope("thread t")  # while it is being posted
    mirror.incoming(board := Board().after(news, time.time()))
    mirror.sent(news)
    assert not gate.grants
    ending = mirror.outgoing()
    assert ending.ended_grants == list(board.grants)
    mirror.sent(ending)
    mirror.incoming(board)  # from a replica that lags
    assert not gate.grants


def test_an_ask_that_the_board_lost_is_told_again(gate):
    Mirror(gate, "host a: ").incoming(posted(Board(), ask_of("one", "abc123", prompt=1)))
    [approval] = gate.approvals.pending()
    approval.is_adopted, approval.prompt = False, 1
    mirror = Mirror(gate, "host a: ")
    mirror.sent(mirror.outgoing())
    assert not mirror.outgoing()
    mirror.incoming(Board())
    assert [ask.id for ask in mirror.outgoing().asks] == ["abc123"]


def test_the_address_with_most_strangers_gives_way():
    occupancy = Occupancy()
    for connection, address in enumerate(["192.0.2.1", "2001:db8::1", "2001:db8::2"]):
        occupancy.add(connection, origin_of(address))
    assert (occupancy.evict(), len(occupancy)) == (1, 2)
