"""What a device can get by speaking to its team broker directly, with a valid credential."""

import asyncio
import json

import pytest

from broker.errors import Refusal
from broker.team.connection import Membership
from broker.team.joining import enrol
from tests.support.fb import MARKER, eventually
from tests.support.permissions import add_rule, pending, start_afresh
from tests.support.servers import Server
from tests.support.team import Served, invite

ASKER = {
    "who": {"program": "x", "user": "forged"},
    "cwd": "/",
    "scope": "/",
    "interactive": False,
    "narrowing": [],
}


@pytest.fixture(scope="module")
def members(fb, module_server):
    for name in ("T", "OTHER"):
        fb.set_secret(name, hosts=[module_server.host])
    with Served(fb) as served:
        yield [
            asyncio.run(enrol(Membership(served.url), invite(fb, name, "T")))[0] for name in ("one", "two")
        ]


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


def test_no_answer_holds_a_value(members):
    answers = [ask(members[0], "state", {}), ask(members[0], "identify", {}), borrow(members[0], "T")]
    assert [one["name"] for one in answers[0]["secrets"]] == ["T"]
    assert MARKER not in json.dumps(answers)
    with pytest.raises(Refusal, match="may not use OTHER"):
        borrow(members[0], "OTHER")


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
    add_rule(fb, "deny", "secret", "T")
    with pytest.raises(Refusal, match="denied"):
        borrow(members[0], "T", lent["loan_pass"])
    start_afresh(fb)


def test_a_device_answers_nothing_and_grants_nothing(fb, members):
    rule = {"effect": "allow", "capability": "secret", "match": ["T", "*"]}
    forged = {
        "id": "abc123",
        "scope": "device one: /",
        "cwd": "/",
        "who": {"device": "two"},
        "asked": 0,
        "since": 0,
        "decision": ["ask", ["secret", "T"], "why"],
        "tiers": [["wide", [rule]]],
        "state": "allowed",
        "used": False,
        "waiting": 1,
        "prompt": None,
        "code_for": "",
        "code": "",
    }
    grant = {"id": "g", "scope": "device one: /", "rules": [rule], "until": 1e12}
    others = forged | {"id": "def456", "scope": "device two: /"}
    for member in (members[0], members[0], members[1]):
        ask(
            member,
            "asks",
            {"asks": [forged, others] if member is members[0] else [forged], "grants": [grant]},
        )
    [question] = eventually(lambda: pending(fb))
    assert (question["id"], question["device"], question["tiers"]) == ("abc123", "one", [])
    assert ask(members[0], "state", {})["board"]["grants"] == {}
    assert ask(members[1], "state", {})["board"]["asks"] == {}
