"""One broker on SQLite, and devices that have logged in to it."""

import json
import socket
import ssl
import subprocess
import threading
import time

import httpx
import psycopg
import pytest

from broker.team import api
from broker.team.throttle import MAX_FAILURES
from tests.support.fb import FB, MARKER, Fb, eventually
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.permissions import (
    add_rule,
    answer,
    next_question,
    pending,
    shell_call,
    start_afresh,
    waiting_hook,
)
from tests.support.postgres_upstream import Database
from tests.support.servers import Server, chunk, read_all, read_until, response
from tests.support.sshd import USER, keep_ssh_from_real_home, new_key, sshd
from tests.support.team import Served, device_of, invite
from tests.support.threads import inside


@pytest.fixture(scope="module")
def served(fb, module_server):
    fb.set_secret("T", hosts=[module_server.host])
    fb.set_secret("OTHER", "another-secret-value", hosts=[module_server.host])
    with Served(fb) as served:
        yield served


@pytest.fixture(scope="module")
def laptop(fb, served):
    with device_of(fb, served.url, "laptop", "T", "aws", "NO_*", "DB", "KEY") as device:
        yield device


@pytest.fixture(autouse=True)
def afresh(fb, served):
    start_afresh(fb)


def call(server, path="/"):
    return (
        "secret",
        "run",
        "-s",
        "T",
        "sh",
        "-c",
        f'curl -sS -H "Authorization: Bearer $T" {server.url}{path}',
    )


def to_team(served, request):
    context = ssl._create_unverified_context()
    with context.wrap_socket(socket.create_connection(("127.0.0.1", served.port), timeout=20)) as connection:
        connection.sendall(request)
        return connection.recv(1 << 16)


def test_invariant_1_a_device_has_these_operations_and_no_others():
    assert set(api.OPERATIONS) == {b"/v1/identify", b"/v1/loans", b"/v1/asks", b"/v1/state"}


def test_a_secret_is_used_and_never_reaches_the_device(fb, laptop, server):
    server.handler = lambda seen: response(seen.raw)
    echoed = laptop.run(*call(server)).stdout
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    assert set(server.seen[0].headers) == {"host", "user-agent", "accept", "authorization"}
    assert "Authorization: Bearer" in echoed
    assert MARKER not in echoed
    assert not any(
        MARKER.encode() in path.read_bytes() for path in laptop.folder.rglob("*") if path.is_file()
    )
    record = [one for one in fb.audit() if one["event"] == "request"][-1]
    assert (record["user"], record["device"], record["secrets"]) == ("dev", "laptop", ["T"])


def test_in_a_thread(laptop, server):
    inside(laptop, call(server)[-1], "-s", "T")
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"


def test_the_aws_cli(fb, laptop, tmp_path):
    with running_minio(tmp_path) as minio:
        minio.store(fb)
        eventually(lambda: "aws" in laptop.run("secret", "list").stdout)
        (laptop.work / "large").write_bytes(bytes(20 << 20))
        laptop.run("secret", "run", "aws", "s3", "cp", "large", f"s3://{BUCKET}/large")
        assert minio.client().head_object(Bucket=BUCKET, Key="large")["ContentLength"] == 20 << 20
    assert ROOT_KEY["SecretAccessKey"] not in laptop.run("secret", "run", "-s", "aws", "env").stdout


def test_postgresql_with_a_cancel(fb, laptop):
    with Database() as database:
        fb.set_secret("DB", database.new_login(), "postgres")
        eventually(lambda: "DB" in laptop.run("secret", "list").stdout)
        with psycopg.connect(laptop.lease("DB")["DB"], autocommit=True) as connection:
            assert connection.execute("SELECT current_database()").fetchone() == ("shop",)
            threading.Timer(0.5, connection.cancel).start()
            with pytest.raises(psycopg.errors.QueryCanceled):
                connection.execute("SELECT pg_sleep(30)")


def test_ssh(fb, laptop, tmp_path):
    with sshd(tmp_path / "sshd") as host:
        host.admit(key := new_key(tmp_path / "key"))
        (fb.user_home / ".ssh").mkdir()
        (fb.user_home / ".ssh/known_hosts").write_text(host.known_host)
        fb.admin("secret", "set", "KEY", "--kind", "ssh-key", "--host", host.host, stdin=key.read_bytes())
        eventually(lambda: "KEY" in laptop.run("secret", "list").stdout)
        ssh = ("ssh", "-oStrictHostKeyChecking=no", "-p", host.port, f"{USER}@127.0.0.1", "echo in")
        assert (
            laptop.run("secret", "run", "-s", "KEY", *ssh, env=keep_ssh_from_real_home(laptop)).stdout
            == "in\n"
        )
    assert [one["device"] for one in fb.audit() if one.get("method") == "SSH"] == ["laptop"]


def test_a_device_sees_only_its_secrets_and_changes_nothing(fb, laptop):
    fb.set_secret("NO_HOST")
    assert laptop.json("doctor")["mode"] == "device"
    assert not {"OTHER", "NO_HOST"} & {one["name"] for one in laptop.json("secret", "list")}
    laptop.run("secret", "run", "-s", "OTHER", "true", status=125)
    for proof in ((), ("--key-file", laptop.home / "device.key")):
        assert "team broker" in laptop.run(*proof, "policy", "allow", "shell", "*", status=126).stderr


def test_rules_of_the_team_the_device_and_the_project_all_hold(fb, served, server):
    own = f"rules:\n  - deny: http\n    match: {server.host}/own\n  - deny: shell\n    match: ls *\n"
    add_rule(fb, "deny", "http", f"{server.host}/team")
    with device_of(fb, served.url, "narrow", "T", rules=own) as device:
        (device.work / ".fb").mkdir()
        (device.work / ".fb/policy.yaml").write_text(own.replace("/own", "/project").replace("ls", "cat"))
        for path in ("/team", "/own", "/project"):
            assert "denied" in device.run(*call(server, path)).stdout
        assert "deny shell ls" in device.run("hook", "claude", stdin=shell_call(device, "ls -l")).stdout
    assert not server.seen


@pytest.mark.parametrize("asked", ["http", "secret"])
def test_an_ask_is_answered_at_the_team_broker_once(fb, laptop, server, asked):
    add_rule(fb, "ask", asked, server.host if asked == "http" else "T")
    eventually(lambda: f"ask {asked}" in laptop.run("policy", "show").stdout.replace(":", ""))
    with subprocess.Popen(
        [FB, *call(server)], env=laptop.env, cwd=laptop.work, stdout=subprocess.PIPE
    ) as child:
        question = next_question(fb)
        assert (question["user"], question["device"], server.seen) == ("dev", "laptop", [])
        answer(fb, question)
        assert child.stdout.read() == b"ok"


@pytest.mark.parametrize("verdict", ["allow", "deny", "for an hour"])
def test_a_hooks_ask_goes_to_the_teams_queue(fb, laptop, verdict):
    command = f"deploy-{verdict[0]} now"
    with waiting_hook(laptop, command) as decided:
        question = next_question(fb)
        assert (question["device"], question["action"]) == ("laptop", f"run {command}")
        scope = {"tier": question["tiers"][0]["label"]} if verdict == "for an hour" else {}
        answer(fb, question, allow=verdict != "deny", **scope)
        assert decided() == ("deny" if verdict == "deny" else "allow")
    eventually(lambda: not pending(fb))
    again = laptop.run("hook", "codex", "--no-interactive", stdin=shell_call(laptop, command), status=None)
    assert (again.stdout == "") == (verdict == "for an hour")


def test_an_ask_too_large_for_the_team_is_refused_and_not_left_waiting(fb, laptop):
    with waiting_hook(laptop, "deploy " + "x" * 700_000) as decided:
        assert decided() == "deny"
    assert "cannot go to the team" in (laptop.home / "broker.log").read_text()


@pytest.mark.parametrize("change", ["revoke", "expire", "take the secret", "deny"])
def test_a_change_ends_a_live_connection(fb, served, server, change):
    release = threading.Event()

    def endless(seen):
        seen.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"first\n"))
        release.wait(30)

    server.handler, name = endless, change.split()[0]
    with device_of(fb, served.url, name, "T") as device:
        lease = device.lease("T")
        connection = lease.connect(server.host)
        connection.sendall(
            f"GET / HTTP/1.1\r\nHost: {server.host}\r\nAuthorization: {lease['T']}\r\n\r\n".encode()
        )
        read_until(connection, b"first")
        match change:
            case "revoke":
                fb.api("/devices/remove", {"name": name})
            case "deny":
                add_rule(fb, "deny", "http", server.host)
            case _:
                fb.api(
                    "/devices/set",
                    {"name": name} | ({"days": 1e-9} if change == "expire" else {"secrets": []}),
                )
        assert b"0\r\n\r\n" not in read_all(connection)  # It would time out before the server gives up.
        release.set()
        assert "fb: " in "".join(
            vars(device.run(*call(server), status=None))[part] for part in ("stdout", "stderr")
        )
    assert len(server.seen) == 1


def test_a_running_command_outlives_a_restart_of_both_brokers(served, laptop, server):
    lease = laptop.lease("T")
    served.__exit__()
    served.__enter__()
    laptop.stop()
    laptop.run("broker", "start")
    with lease.http() as client:
        assert client.get(server.url, headers={"Authorization": lease["T"]}).text == "ok"
    assert server.seen[0].headers["authorization"] == MARKER


def test_a_code_works_once_and_only_at_its_own_broker(fb, served, tmp_path):
    code = invite(fb, "once", "T")
    with Fb(tmp_path) as device:
        other_broker = f"fb1-{'0' * 32}-{code[-40:]}"
        assert "code was not sent" in device.run("login", served.url, stdin=other_broker, status=125).stderr
        device.run("login", served.url, stdin=f"{code}\r\n")
        assert "used or expired" in device.run("login", served.url, stdin=code, status=126).stderr
        device.run("logout")
        assert "fb login" in device.run("secret", "list", status=125).stderr
    assert code[-40:] not in json.dumps(fb.api("/devices"))
    assert "vault of your own" in fb.run("login", served.url, stdin=code, status=125).stderr


def test_health_metrics_and_logs(served, laptop, server):
    laptop.run(*call(server))
    assert served.status("/healthz").text == "ok\n"
    assert 'fb_audit_records_total{decision="allow",event="request"}' in served.status("/metrics").text
    assert "serving" in json.loads(served.log.read_text().splitlines()[0])["message"]


def test_a_drain_finishes_what_is_under_way(served, laptop, server):
    def slow(_seen):
        served.process.terminate()
        eventually(lambda: served.status("/readyz").text == "draining\n")
        time.sleep(2.5)
        return response(b"finished")

    server.handler = slow
    assert laptop.run(*call(server)).stdout == "finished"
    assert served.process.wait(20) == 0
    assert "cannot reach the team broker" in laptop.run(*call(server), status=125).stderr
    served.__enter__()


def test_the_port_is_no_relay_and_failed_logins_are_limited(served, laptop, server):
    with Server(tls=False) as plain:
        requests = [
            f"CONNECT {plain.host} HTTP/1.1\r\n\r\n",
            f"GET {plain.url}/ HTTP/1.1\r\nHost: {plain.host}\r\n\r\n",
        ]
        replies = [to_team(served, request.encode()) for request in requests * MAX_FAILURES]
        assert not plain.connections
    assert (replies[0][:12], replies[-1][:12]) == (b"HTTP/1.1 403", b"HTTP/1.1 429")
    enrolling = httpx.post(f"{served.url}/v1/enrol", json={"code": "x"}, verify=False, trust_env=False)
    assert enrolling.status_code == 429
    assert laptop.run(*call(server)).stdout == "ok"
