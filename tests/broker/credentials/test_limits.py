from collections import deque
from datetime import UTC, datetime

import pytest

from broker.credentials.limits import seconds_until_free
from broker.errors import BrokerError
from cli.binding_options import moment_of
from tests.support.fb import MARKER
from tests.support.servers import response
from tests.support.threads import live_thread


def get(lease, server, name):
    with lease.http() as client:
        return client.get(server.url, headers={"Authorization": lease[name]} if name else {})


def test_no_stretch_of_time_has_more_uses_than_the_limit():
    uses = deque()
    assert [seconds_until_free(uses, 2, 60, now) for now in (0, 50, 59.5, 60, 61, 110)] == [0, 0, 1, 0, 49, 0]


def test_a_rate_limit_counts_every_lease_and_only_requests_that_carry_the_secret(fb, server):
    fb.admin("secret", "set", "R", "--host", server.host, "--rate-limit", "2/min", stdin=MARKER)
    first, second = fb.lease("R"), fb.lease("R")
    answers = [
        get(first, server, "R"),
        get(first, server, ""),
        get(second, server, "R"),
        get(first, server, "R"),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert 0 < int(answers[3].headers["retry-after"]) <= 60
    assert len(server.seen) == 3
    fb.admin("secret", "bind", "R", "--rate-limit", "none")
    assert get(first, server, "R").status_code == 200


def test_an_expired_secret_is_neither_used_lent_nor_injected(fb, server):
    fb.set_secret("E", hosts=[server.host], used_by=["true"])
    lease = fb.lease("E")
    fb.set_secret("E", expires=1)
    fb.set_secret("HOSTLESS", expires=1)
    refused = get(lease, server, "E")
    assert (refused.status_code, server.seen) == (403, [])
    assert "E expired on 1970-01-01" in refused.text
    (fb.work / "refs").write_text("X=fb://HOSTLESS\n")
    for options in ((), ("-s", "E"), ("-s", "HOSTLESS"), ("--env-file", "refs")):
        assert "expired on" in fb.run("secret", "run", *options, "true", status=126).stderr
    assert "expired 19" in fb.run("secret", "list").stdout
    fb.admin("secret", "bind", "E", "--expires", "1h")
    assert get(lease, server, "E").status_code == 200


def test_the_ways_to_write_an_expiry():
    later = int(datetime(2031, 3, 1, 17, tzinfo=UTC).timestamp())
    assert [moment_of(text, 100) for text in ("never", "2d", "2031-03-01T17:00Z")] == [0, 172_900, later]
    for text in ("soon", "0d", "01/03/2031", "1960-01-01"):
        with pytest.raises(BrokerError, match="--expires"):
            moment_of(text, 100)


def test_an_earlier_value_stays_masked_across_a_lock_and_a_restart(own_fb, server):
    fb = own_fb
    fb.set_secret("T", hosts=[server.host])
    lease = fb.lease("T")
    server.answer(response(MARKER.encode()))
    with live_thread(fb, "-s", "T") as thread:
        fb.set_secret("T", "the-second-value")
        fb.run("lock")
        fb.admin("unlock")
        fb.stop()
        fb.run("broker", "start")
        assert get(lease, server, "T").text == lease["T"]
        assert thread.run(f"curl -sS {server.url}") == thread.run("printf $T")
    assert server.seen[0].headers["authorization"] == "the-second-value"
