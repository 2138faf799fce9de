import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psutil

from broker.door import client, wire
from broker.home import Home
from tests.support.fb import FB, MARKER, Fb, eventually
from tests.support.http import fetch, read_response
from tests.support.servers import Server, response


def pid_of(fb):
    return fb.json("broker", "status")["pid"]


def call_as_a_newer_cli(fb):
    # The first call and the check before starting meet the old broker. The new one is of this build.
    builds, real = iter(["999.0.0.0"] * 2), wire.build
    with mock.patch.object(wire, "build", side_effect=lambda: next(builds, None) or real()):
        client.call(Home(str(fb.home)), "ping")


def test_fifty_first_uses_at_once_start_one_broker(own_fb):
    own_fb.set_secret("T", hosts=["a.test"])
    own_fb.stop()
    (own_fb.home / "broker.log").unlink()
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda _: own_fb.run("secret", "run", "-s", "T", "true"), range(50)))
    assert (own_fb.home / "broker.log").read_text().count("serving") == 1


def test_a_newer_cli_replaces_the_broker_and_running_commands_carry_on(own_fb, server):
    own_fb.set_secret("T", hosts=[server.host])
    lease, old = own_fb.lease("T"), pid_of(own_fb)
    server.handler = lambda seen: (time.sleep(2), response(b"finished"))[1]
    with ThreadPoolExecutor() as pool:
        under_way = pool.submit(fetch, server, lease)
        eventually(lambda: server.seen)
        call_as_a_newer_cli(own_fb)
        assert under_way.result().body == b"finished"
    assert pid_of(own_fb) != old
    server.reset()
    fetch(server, lease)
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    own_fb.run("audit", "verify")


def test_a_replacement_waits_for_a_tunnel(own_fb):
    own_fb.set_secret("T", hosts=["a.test"])
    old = pid_of(own_fb)
    with Server(tls=False) as plain, ThreadPoolExecutor() as pool:
        with own_fb.lease("T").tunnel(plain.host) as tunnel:
            upgrade = pool.submit(call_as_a_newer_cli, own_fb)
            time.sleep(3)
            tunnel.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            assert read_response(tunnel).status == 200
        upgrade.result()
    assert pid_of(own_fb) != old


def test_a_broker_that_could_not_reopen_the_vault_stays_while_commands_run(own_fb, server):
    own_fb.set_secret("T", hosts=[server.host])
    lease, old = own_fb.lease("T"), pid_of(own_fb)
    own_fb.key_file.rename(own_fb.folder / "taken away")
    call_as_a_newer_cli(own_fb)
    assert (pid_of(own_fb), fetch(server, lease).status) == (old, 200)
    lease.close()
    call_as_a_newer_cli(own_fb)
    assert pid_of(own_fb) != old


def test_lock_stops_running_commands_and_unlock_lets_them_go_on(own_fb, server):
    own_fb.set_secret("T", hosts=[server.host])
    lease = own_fb.lease("T")
    own_fb.run("lock")
    with lease.dial() as connection:
        connection.sendall(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (server.host.encode(), lease.login))
        assert b"fb unlock" in connection.recv(4096)
    own_fb.admin("unlock")
    assert fetch(server, lease).status == 200


def test_no_request_fails_during_key_rotations(own_fb, server):
    own_fb.set_secret("T", hosts=[server.host])
    lease, done = own_fb.lease("T"), threading.Event()

    def keep_asking():
        with lease.http() as http:
            headers = {"Authorization": lease["T"]}
            return {
                http.get(server.url, headers=headers).status_code for _ in range(100_000) if not done.is_set()
            }

    with ThreadPoolExecutor() as pool:
        statuses = pool.submit(keep_asking)
        try:
            for _ in range(2):
                own_fb.admin("key", "rotate")
        finally:
            done.set()
    assert statuses.result() == {200}
    assert {seen.headers["authorization"] for seen in server.seen} == {MARKER}
    own_fb.run("audit", "verify")


def test_a_killed_broker_starts_again(own_fb):
    own_fb.set_secret("T", hosts=["a.test"])
    os.kill(pid_of(own_fb), signal.SIGKILL)
    own_fb.run("secret", "run", "-s", "T", "true")
    own_fb.run("audit", "verify")


def test_serve_runs_in_the_foreground_alone_and_stops_on_sigterm(new_fb):
    new_fb.init()
    with subprocess.Popen([FB, "broker", "serve"], env=new_fb.env, stderr=subprocess.PIPE) as served:
        assert b"serving" in served.stderr.readline()
        assert pid_of(new_fb) == served.pid
        assert "already running" in new_fb.run("broker", "serve", status=125).stderr
        served.terminate()
    assert served.returncode == 0


def test_the_broker_leaves_when_its_home_is_deleted(own_fb):
    broker = psutil.Process(pid_of(own_fb))
    own_fb.home.rename(own_fb.folder / "elsewhere")
    eventually(lambda: not broker.is_running() or broker.status() == psutil.STATUS_ZOMBIE, seconds=20)


def test_a_home_too_deep_for_a_socket_address_works(tmp_path):
    with Fb(tmp_path / ("deep " * 30)) as fb:
        fb.init().set_secret("T", hosts=["a.test"])
        fb.run("secret", "run", "-s", "T", "true")
