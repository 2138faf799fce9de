"""Two replicas on a real PostgreSQL."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import psycopg
import pytest

from tests.support.fb import MARKER, eventually
from tests.support.minting import OAuthServer
from tests.support.permissions import add_rule, answer, next_question, pending, start_afresh
from tests.support.postgres import Postgres
from tests.support.servers import chunk, read_all, read_until
from tests.support.team import balancer, device_of, replicas

PROMISED_SECONDS = 1


@pytest.fixture(scope="module")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(scope="module")
def pair(postgres, tmp_path_factory):
    with replicas(tmp_path_factory.mktemp("team"), postgres.new_database()) as pair:
        yield pair


@pytest.fixture
def ports(pair):
    """Where the balancer sends new connections: at first, to the second replica alone."""
    return [pair[1].port]


@pytest.fixture
def admin(pair, server):
    """Every change is made at the first."""
    eventually(lambda: all(one.is_ready() for one in pair), seconds=30)
    start_afresh(pair[0].fb)
    pair[0].fb.set_secret("T", hosts=[server.host])
    return pair[0].fb


@pytest.fixture(scope="module")
def laptop(pair):
    with device_at(pair, pair[1].url, "laptop") as device:
        yield device


@pytest.fixture
def lease(admin, laptop):
    time.sleep(PROMISED_SECONDS)
    return laptop.lease("T")


@pytest.fixture
def balanced(admin, pair, ports, request):
    """The lease of a device of its own, behind the balancer."""
    name = request.node.originalname[:60]
    with balancer(ports) as url, device_at(pair, url, name) as device:
        lease = device.lease("T")
        lease.device = name
        yield lease


def device_at(pair, url, name):
    return device_of(pair[0].fb, url, name, "T")


def get(lease, server, path="/", secret=None):
    with lease.http() as client:
        authorization = f"Bearer {lease[secret]}" if secret else lease["T"]
        return client.get(server.url + path, headers={"Authorization": authorization})


def test_a_lease_from_one_replica_works_on_the_other(pair, ports, balanced, server):
    ports[:] = [pair[0].port]
    pair[1].__exit__()
    assert eventually(lambda: get(balanced, server).is_success)
    assert server.seen[-1].headers["authorization"] == MARKER
    pair[1].__enter__()


def test_a_new_value_and_a_new_key_hold_everywhere_within_a_second(admin, lease, server):
    admin.admin("key", "rotate")
    admin.set_secret("T", MARKER[::-1])
    time.sleep(PROMISED_SECONDS)
    assert get(lease, server).is_success
    assert server.seen[-1].headers["authorization"] == MARKER[::-1]


@pytest.mark.parametrize("change", ["revoke", "deny", "remove"])
def test_a_revocation_holds_everywhere_within_a_second(admin, request, server, change):
    lease = request.getfixturevalue("balanced" if change == "revoke" else "lease")
    release = threading.Event()

    def endless(seen):
        seen.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"first\n"))
        release.wait(60)

    server.handler = endless
    live = lease.connect(server.host)
    live.sendall(f"GET / HTTP/1.1\r\nHost: {server.host}\r\nAuthorization: {lease['T']}\r\n\r\n".encode())
    read_until(live, b"first")
    if change == "deny":
        add_rule(admin, "deny", "http", server.host)
    elif change == "revoke":
        admin.api("/devices/remove", {"name": lease.device})
    else:
        admin.api("/secrets/remove", {"name": "T"})
    time.sleep(PROMISED_SECONDS)
    live.settimeout(PROMISED_SECONDS)
    assert b"0\r\n\r\n" not in read_all(live)
    with suppress(httpx.TransportError):
        assert get(lease, server).status_code == 403
    assert len(server.seen) == 1
    release.set()


@pytest.mark.parametrize("scope", ["once", "hour"])
def test_an_ask_on_one_replica_is_answered_on_the_other(admin, pair, lease, server, scope):
    add_rule(admin, "ask", "http", server.host)
    time.sleep(PROMISED_SECONDS)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(get, lease, server, f"/{scope}")
        question = next_question(admin)
        answer(admin, question, **({"tier": question["tiers"][0]["label"]} if scope == "hour" else {}))
        assert waiting.result().is_success
        eventually(lambda: not pending(admin) and not pending(pair[1].fb))
        again = pool.submit(get, lease, server, f"/{scope}")
        if scope == "once":
            answer(admin, next_question(admin), allow=False)
        assert again.result().is_success == (scope == "hour")


def test_a_token_is_refreshed_once_across_replicas(admin, pair, server):
    server.handler = provider = OAuthServer(MARKER, "first-refresh-token")
    provider.delay = 0.5
    settings = {"hosts": [server.host], "token_url": f"{server.url}/token", "client_id": "my client"}
    value = json.dumps({"client_secret": MARKER, "refresh_token": provider.refresh_token})
    admin.set_secret("API", value, "oauth", **settings)
    time.sleep(PROMISED_SECONDS)
    leases = [one.fb.lease("API") for one in pair]
    with ThreadPoolExecutor(6) as pool:
        numbers = list(pool.map(lambda lease: get(lease, server, "/me", "API").json()["number"], leases * 3))
    assert (numbers, len(provider.asked)) == ([0] * 6, 1)


def test_without_the_database_it_refuses_and_then_recovers(postgres, pair, lease, server):
    assert get(lease, server).is_success
    with postgres.frozen():
        time.sleep(PROMISED_SECONDS)
        assert get(lease, server).status_code in (502, 503)
        assert (pair[1].status("/readyz").status_code, pair[1].status("/healthz").status_code) == (503, 200)
    postgres.stop()
    assert get(lease, server).status_code in (502, 503)
    assert len(server.seen) == 1
    postgres.start()
    assert eventually(lambda: get(lease, server).is_success, seconds=30)


def test_a_replica_that_cannot_follow_serves_nobody_though_it_can_record(admin, server):
    lease = admin.lease("T")
    address = json.loads((admin.home / "database.json").read_text())["address"]
    with psycopg.connect(**address, autocommit=True) as database:
        database.execute("ALTER TABLE slots RENAME TO hidden")
        try:
            time.sleep(PROMISED_SECONDS)
            assert "cannot check its rules" in get(lease, server).text
        finally:
            database.execute("ALTER TABLE hidden RENAME TO slots")
    assert not server.seen
    assert eventually(lambda: get(lease, server).is_success)


def test_under_load_a_kill_a_restart_and_a_rotation_lose_nothing(
    postgres, admin, pair, ports, balanced, server
):
    lease, ports[:] = balanced, [one.port for one in pair]
    add_rule(admin, "deny", "http", f"{server.host}/denied/*")
    time.sleep(PROMISED_SECONDS)
    numbers, stop = count(), threading.Event()

    def load():
        with lease.http() as client:
            while not stop.is_set() and (number := next(numbers)) < 100_000:
                path = f"/{'denied' if number % 5 == 0 else 'chaos'}/{number}"
                with suppress(httpx.TransportError):
                    if not client.get(server.url + path, headers={"Authorization": lease["T"]}).is_success:
                        time.sleep(0.02)

    def carries_on():
        before = len(server.seen)
        eventually(lambda: len(server.seen) > before + 100, seconds=60)

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(load) for _ in range(4)]
        try:
            for fault in (
                pair[1].__exit__,
                pair[1].__enter__,
                lambda: postgres.restart(crash=True),
                lambda: eventually(pair[0].is_ready) and admin.admin("key", "rotate"),
            ):
                carries_on()
                fault()
            carries_on()
        finally:
            stop.set()
        assert [worker.result() for worker in workers] == [None] * 4

    records = map(json.loads, admin.run("audit", "export").stdout.splitlines())
    allowed = {one["path"] for one in records if one["event"] == "request" and one["decision"] == "allow"}
    assert {seen.target for seen in server.seen} <= {path for path in allowed if "denied" not in path}
    assert {seen.headers["authorization"] for seen in server.seen} == {MARKER}
    for one in pair:
        one.fb.run("audit", "verify")
