"""What a device can get by speaking to its team broker directly, with a valid credential."""

import asyncio
import json
import os
import resource
import socket
from contextlib import ExitStack

import pytest

from broker.errors import Refusal
from broker.team.connection import Membership
from broker.team.joining import enrol
from broker.team.project_rules import MAX_PATTERNS_AN_HOUR
from broker.team.session import MAX_CONNECTIONS_OF_DEVICE, MAX_STRANGERS
from tests.support.fb import MARKER, eventually
from tests.support.permissions import add_rule, answer, pending, start_afresh
from tests.support.servers import Server
from tests.support.team import Served, ask_of, invite

ASKER = {
    "who": {"program": "x", "user": "forged"},
    "cwd": "/",
    "scope": "/",
    "interactive": False,
    "narrowing": [],
}


@pytest.fixture(scope="module")
def served(fb, module_server):
    for name in ("T", "OTHER"):
        fb.set_secret(name, hosts=[module_server.host])
    with Served(fb) as served:
        yield served


@pytest.fixture(scope="module")
def members(fb, served):
    return [new_member(fb, served, name) for name in ("one", "two")]


def new_member(fb, served, name):
    return asyncio.run(enrol(Membership(served.url), invite(fb, name, "T")))[0]


def ask(member, operation, body):
    return json.loads(asyncio.run(member.call_once(operation, json.dumps(body).encode())))


def borrow(member, name, earlier_pass="", **asker):
    wanted = {"name": name, "variable": name, "earlier_pass": earlier_pass}
    return ask(member, "loans", {"asker": ASKER | asker, "secrets": [wanted], "wait": 0})["loans"][0]


def status_of(member, lent, url, host):
    placeholder = lent["placeholders"]["token"]

    async def request():
        upstream = await member.connect()
        fields = f"Host: {host}\r\nFb-Passes: {lent['loan_pass']}\r\nAuthorization: {placeholder}"
        upstream.channel.write(f"GET {url}/ HTTP/1.1\r\n{fields}\r\nProxy-Authorization: ".encode())
        upstream.channel.write(member.login + b"\r\n\r\n")
        return (await upstream.next_message()).status

    return asyncio.run(request())


def test_no_answer_holds_a_value(fb, members):
    answers = [ask(members[0], "state", {}), ask(members[0], "identify", {}), borrow(members[0], "T")]
    assert [one["name"] for one in answers[0]["secrets"]] == ["T"]
    assert MARKER not in json.dumps(answers)
    with pytest.raises(Refusal, match="may not use OTHER"):
        borrow(members[0], "OTHER")
    [refused] = [one for one in fb.audit() if one["event"] == "device refusal"]
    assert (refused["device"], refused["decision"], "OTHER" in refused["reason"]) == ("one", "deny", True)


def test_a_pass_opens_only_its_hosts_for_its_device(fb, members, server):
    lent = borrow(members[0], "T")
    with Server(tls=False) as elsewhere:
        assert status_of(members[0], lent, elsewhere.url, elsewhere.host) == 403
        assert status_of(members[0], lent | {"loan_pass": ""}, elsewhere.url, elsewhere.host) == 403
        assert not elsewhere.connections
    assert status_of(members[1], lent, server.url, server.host) == 403
    assert not server.seen
    assert status_of(members[0], lent, server.url, server.host) == 200
    assert [one["user"] for one in fb.audit() if one["event"] == "request"] == ["dev"]


def test_a_device_cannot_widen_the_rules_and_a_renewal_keeps_its_placeholder(fb, members):
    lent = borrow(members[0], "T")
    add_rule(fb, "ask", "secret", "T")
    widening = [{"effect": "allow", "capability": "secret", "match": ["T"], "despite": ["T"]}]
    with pytest.raises(Refusal, match="approval"):
        borrow(members[0], "T", narrowing=widening)
    assert borrow(members[0], "T", lent["loan_pass"])["placeholders"] == lent["placeholders"]
    with pytest.raises(Refusal, match="approval"):
        borrow(members[0], "T", lent["loan_pass"], who={"program": "another"})
    add_rule(fb, "deny", "secret", "T")
    with pytest.raises(Refusal, match="denied"):
        borrow(members[0], "T", lent["loan_pass"])
    start_afresh(fb)


def test_a_device_answers_nothing_and_grants_nothing(fb, members):
    rule = {"effect": "allow", "capability": "secret", "match": ["*"]}
    forged = ask_of(
        "one",
        "abc123",
        who={"device": "two"},
        decision=["ask", ["secret", "T"], "why"],
        tiers=[["wide", [rule]]],
        state="allowed",
    )
    grant = {"id": "g", "scope": "device one: /", "rules": [rule], "until": 1e12}
    for _ in range(2):
        ask(members[0], "asks", {"asks": [forged, ask_of("two", "def456")], "grants": [grant]})
    ask(members[1], "asks", {"asks": [forged | {"used": True}, forged | {"scope": "device two: /"}]})
    [question] = eventually(lambda: pending(fb))
    assert (question["id"], question["device"]) == ("abc123", "one")
    assert [tier["patterns"] for tier in question["tiers"]] == [["secret T"]]
    assert ask(members[0], "state", {})["board"]["grants"] == {}
    assert ask(members[1], "state", {})["board"]["asks"] == {}
    start_afresh(fb)


def test_a_revoked_device_leaves_no_question_and_no_grant(fb, served):
    member = new_member(fb, served, "gone")
    tiers = [["base command", [{"effect": "allow", "capability": "shell", "match": ["make *"]}]]]
    ask(member, "asks", {"asks": [ask_of("gone", key, cwd=key, tiers=tiers) for key in ("aaaaaa", "bbbbbb")]})
    answer(fb, {"id": "aaaaaa"}, tier="base command")
    eventually(lambda: ask(member, "state", {})["board"]["grants"])
    fb.api("/devices/remove", {"name": "gone"})
    assert not pending(fb)
    assert not ask(new_member(fb, served, "gone"), "state", {})["board"]["grants"]


@pytest.mark.parametrize(
    ("rules", "told"),
    [
        ([{"regex": [r"\pL{200}"]}], "too large"),
        ([{"match": ["a.test"], "reason": "x" * 40_000}], "32 KiB"),
        ([{"match": [f"{number}.test" for number in range(MAX_PATTERNS_AN_HOUR + 1)]}], "patterns an hour"),
    ],
)
def test_a_devices_project_rules_are_limited(members, rules, told):
    narrowing = [{"effect": "deny", "capability": "http"} | rule for rule in rules]
    with pytest.raises(Refusal, match=told):
        borrow(members[0], "T", narrowing=narrowing)
    assert borrow(members[0], "T", narrowing=[narrowing[0] | {"regex": ["a.*"], "match": [], "reason": ""}])


def test_one_device_cannot_take_every_connection(fb, served, members):
    invite(fb, "local", uid=os.getuid())
    local = Membership(served.socket_url)

    async def crowd():
        with ExitStack() as held:
            for _ in range(MAX_CONNECTIONS_OF_DEVICE):
                held.callback((line := await local.connect()).channel.abort)
                await local.call(line, "identify", b"{}")
            with pytest.raises(Refusal, match="connections"):
                await local.call_once("identify")
            return await members[1].call_once("identify")

    assert json.loads(asyncio.run(crowd()))["device"] == "two"


def test_silent_strangers_make_room_for_a_device(served, members):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MAX_STRANGERS), hard))
    with ExitStack() as held:
        address = ("127.0.0.1", served.port)
        silent = [held.enter_context(socket.create_connection(address, 5)) for _ in range(MAX_STRANGERS)]
        assert ask(members[1], "identify", {})["device"] == "two"
        assert silent[0].recv(1) == b""
