import os
import signal
import socket

import httpx
import psutil
import pytest

from tests.support.fb import MARKER, eventually
from tests.support.permissions import add_rule, answer, next_question, start_afresh
from tests.support.servers import Server, free_port
from tests.support.threads import inside, live_thread

WITH_TOKEN = 'curl -sS -H "Authorization: Bearer $T"'
WITHOUT_PROXY = "unset HTTPS_PROXY https_proxy HTTP_PROXY http_proxy SSL_CERT_FILE CURL_CA_BUNDLE;"


@pytest.fixture(scope="module")
def module_server():
    with Server(names=("api.example.test", "localhost")) as server:
        yield server


@pytest.fixture(scope="module")
def plain(fb, module_server):
    """Stands for a public host with no secret, as the TLS server does for one with T."""
    with Server(tls=False) as plain:
        routes = {"api.example.test:443": module_server.port, "open.example.test:8000": plain.port}
        fb.configure("connect-to", ",".join(f"{name}:127.0.0.1:{port}" for name, port in routes.items()))
        fb.set_secret("T", hosts=["api.example.test"])
        yield plain


@pytest.fixture(autouse=True)
def afresh(fb, plain):
    plain.reset()
    start_afresh(fb)


@pytest.mark.parametrize("start", ["", WITHOUT_PROXY], ids=["by proxy", "by DNS and the trust store"])
def test_a_lent_secret_is_brokered(fb, server, start):
    done = inside(fb, f"{start} {WITH_TOKEN} https://api.example.test/; echo $T", "-s", "T")
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    assert done.stdout.startswith("ok")
    assert MARKER not in done.stdout
    assert "project" in [record.get("thread") for record in fb.audit() if record.get("method") == "GET"]


def test_a_secret_that_was_not_lent_asks(fb, server):
    command = f"fb secret run -s T sh -c '{WITH_TOKEN} https://api.example.test/'"
    inside(fb, command, "--no-interactive", status=126)
    with live_thread(fb) as thread:
        thread.send(command)
        answer(fb, next_question(fb))
        assert thread.result().endswith("ok")
    assert [seen.headers["authorization"] for seen in server.seen] == [f"Bearer {MARKER}"]


@pytest.mark.parametrize("start", ["", WITHOUT_PROXY], ids=["by proxy", "direct"])
def test_strict_allows_only_what_is_bound_or_allowed(fb, plain, server, start):
    fetch = f"{start} curl -fsS open.example.test:8000"
    assert inside(fb, fetch).stdout == "ok"
    inside(fb, f"{WITH_TOKEN} https://api.example.test/; ! ({fetch})", "--net", "strict", "-s", "T")
    assert (len(plain.seen), len(server.seen)) == (1, 1)
    refused = inside(fb, "curl -s open.example.test:8000", "--net", "strict", "--name", "shut")
    assert "fb thread reload shut" in refused.stdout
    add_rule(fb, "allow", "http", "open.example.test:8000")
    assert inside(fb, fetch, "--net", "strict").stdout == "ok"


def test_the_hosts_ports_are_closed_until_reached(fb, plain):
    inside(fb, f"! curl -s {plain.url}; ! curl -fs --noproxy '' {plain.url}", "--no-interactive")
    assert not plain.seen
    assert inside(fb, f"curl -s {plain.url}", "--reach", plain.host).stdout == "ok"


def test_the_brokers_own_port_cannot_be_reached(fb):
    own = f"localhost:{fb.json('broker', 'status')['proxy_port']}"
    assert "never reachable" in inside(fb, "true", "--reach", own, status=126).stderr
    assert "never reachable" in inside(fb, f"curl -s --noproxy '' {own}").stdout


def test_a_published_dev_server_shows_on_the_host(fb, project):
    port = free_port()
    (project / "index.html").write_text("a page")
    with live_thread(fb, "--publish", port, cwd=project) as thread:
        thread.run(f"python -m http.server --bind 127.0.0.1 {port} >/dev/null 2>&1 &")
        thread.run(f"for try in $(seq 200); do curl -s localhost:{port} && break; sleep 0.1; done")
        assert httpx.get(f"http://127.0.0.1:{port}", trust_env=False).text == "a page"
        assert "cannot publish" in inside(fb, "true", "--publish", port, status=125).stderr
    eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)))


@pytest.mark.parametrize("ending", ["crash", "stop"])
def test_a_thread_outlives_its_broker(fb, server, ending):
    with live_thread(fb, "-s", "T") as thread:
        broker = fb.json("broker", "status")["pid"]
        os.kill(broker, signal.SIGKILL) if ending == "crash" else fb.stop()
        assert thread.run(f"{WITH_TOKEN} https://api.example.test/") == "ok"
        assert fb.json("broker", "status")["pid"] != broker
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"


def test_a_launcher_that_started_a_broker_still_exits_when_it_fails(fb, server):
    with live_thread(fb, "-s", "T") as thread:
        launcher = psutil.Process(thread.process.pid)
        [warden] = [child for child in launcher.children() if child.cmdline() == launcher.cmdline()]
        fb.stop()
        assert thread.run(f"{WITH_TOKEN} https://api.example.test/") == "ok"
        warden.kill()
        assert thread.process.wait(10) == 125


def test_a_signal_that_comes_as_the_command_exits_leaves_its_status_alone(fb):
    for _ in range(5):
        with live_thread(fb) as thread:
            thread.process.stdin.write("trap '' INT\n")
            thread.run("true")
            thread.process.stdin.write("exit 7\n")
            thread.process.stdin.flush()
            for _ in range(10_000):
                thread.process.send_signal(signal.SIGINT)
            assert thread.process.wait(10) == 7
