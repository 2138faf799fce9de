"""The console's port, without a browser."""

import base64
import re
import socket
from pathlib import Path

import httpx
import pytest

from broker.admin import approvals, audit, keys, policy, report, secrets, threads
from broker.admin.console import activity, guard, kept_report, routes, server
from tests.support.console import logged_in, open_console, stranger
from tests.support.fb import MARKER, eventually
from tests.support.permissions import add_rule, answer, queue_ask
from tests.support.threads import inside, live_thread

AREAS = (approvals, audit, keys, policy, secrets, threads)
ROUTERS = (*(one.reading for one in (*AREAS, report)), *(one.proven for one in AREAS))
OWN = (routes.router, activity.router, kept_report.router)
ROUTES = [route for router in (*ROUTERS, *OWN) for route in router.routes]


@pytest.fixture
def console(fb):
    with logged_in(fb) as client:
        yield client


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_no_route_answers_without_the_login(fb, console):
    socket_token = fb.admin_client().headers["Authorization"]
    token = console.headers["Authorization"].removeprefix("Bearer ")
    with stranger(console.base_url) as client:
        for headers in ({}, {"Authorization": socket_token}, {"Cookie": f"token={token}"}):
            for route in ROUTES:
                reply = client.request(next(iter(route.methods)), f"/api{route.path}", headers=headers)
                assert reply.status_code == 401, route.path


def test_the_token_is_no_proof_at_the_socket(fb, console):
    headers = {"Authorization": console.headers["Authorization"]}
    assert fb.admin_client(proven=False).post("/keys/backup", headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["/sessions", "/keys/backup", "/keys/slots", "/config", "/console"])
def test_what_could_take_the_vault_elsewhere_is_absent(fb, console, path):
    assert fb.admin_client(proven=False).post(path, json={}).status_code in (400, 403)  # It is a real route.
    assert console.post(f"/api{path}", json={}).status_code == 405


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example.test:{port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "https://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_foreign_requests_are_refused_even_with_the_login(console, headers):
    headers = {name: value.format(port=console.base_url.port) for name, value in headers.items()}
    for path in ("/", "/api/secrets"):
        assert console.get(path).status_code == 200
        assert console.get(path, headers=headers).status_code == 403


def test_every_reply_is_strict_and_sets_no_cookie(fb):
    address, code = open_console(fb)
    with stranger(address) as client:
        login = client.post("/api/login", headers={"Authorization": f"Bearer {code}"})
        for reply in (login, client.get("/"), client.get("/main.js"), client.get("/api/secrets")):
            assert reply.headers["content-security-policy"].startswith("default-src 'none'")
            assert "unsafe" not in reply.headers["content-security-policy"]
            assert reply.headers["cache-control"] == "no-store"
            assert not {"set-cookie", "access-control-allow-origin"} & reply.headers.keys()
        assert client.post("/api/login", headers={"Authorization": f"Bearer {code}"}).status_code == 403


def test_the_pages_make_no_markup_and_name_no_other_site():
    for file in Path(server.__file__).with_name("static").rglob("*.*"):
        text = file.read_text().replace("http://www.w3.org/2000/svg", "")
        assert not re.search(r"https?://|innerHTML|outerHTML|insertAdjacentHTML|localStorage", text), file


def test_no_reading_route_shows_a_value(fb, console):
    fb.set_secret("T", hosts=["api.example.test"])
    query = {"name": "T", "limit": 50, "revision": -1, "cwd": "/", "first_hour": 0, "hours": 1, "steps": 1}
    replies = [console.get(f"/api{one.path}", params=query) for one in ROUTES if "GET" in one.methods]
    assert sum(reply.is_success for reply in replies) > 12
    replies.append(console.post("/api/secrets/bind", json={"name": "T", "binding": {}}).raise_for_status())
    encoded = base64.b64encode(MARKER.encode()).decode()
    replies.append(console.post("/api/secrets/set", json={"name": "T", "value": encoded}).raise_for_status())
    replies.append(console.post("/api/secrets/set", json={"value": encoded}))
    assert not any(form in reply.text for reply in replies for form in (MARKER, encoded))


def test_the_report_is_kept_until_a_prompt_an_answer_or_a_rule_changes_it(fb, console):
    def kept(client=console):
        return client.get("/api/report/kept").json()

    asked = []
    for change in (
        lambda: asked.append(queue_ask(fb, "make kept")),
        lambda: answer(fb, asked[0], allow=False),
        lambda: add_rule(fb, "allow", "shell", "make kept"),
    ):
        change()
        assert not kept()["is_current"]
        console.post("/api/report/replay").raise_for_status()
        assert kept()["is_current"]
    assert kept()["report"] == fb.api("/report")
    with logged_in(fb) as later:
        assert kept(later) == kept()


def test_bad_input_gets_one_line(console):
    def problem(reply):
        assert reply.status_code in (400, 413)
        return reply.json()["error"]

    trial = {"capability": "shell", "text": "ls", "cwd": "here"}
    assert "absolute path" in problem(console.post("/api/policy/check", json=trial))
    assert "no thread" in problem(console.get("/api/desk", params={"name": "../x"}))
    assert "3 characters" in problem(console.get("/api/activity", params={"limit": 5, "containing": "x"}))
    assert "32 MiB" in problem(console.post("/api/policy/text", content=bytes(guard.MAX_BODY_BYTES + 1)))


def test_each_login_keeps_the_name_of_its_admin(fb, console):
    key = fb.work / "ops.key"
    fb.admin("key", "slots", "add", "key-file", key, "--name", "ops")
    address, code = fb.run("--key-file", key, "console", "--no-browser").stdout.strip().split("#code=")
    assert address == str(console.base_url)
    token = console.post("/api/login", headers={"Authorization": f"Bearer {code}"}).json()["token"]
    for on, headers in ((True, {}), (False, {"Authorization": f"Bearer {token}"})):
        console.post("/api/policy/switch", json={"name": "notebooks", "on": on}, headers=headers)
    logins, changes = (
        [one["admin"] for one in fb.audit() if one.get("action") == action][-2:]
        for action in ("console login", "policy change")
    )
    assert logins == changes
    assert [name == "ops" for name in changes] == [False, True]


def test_polling_does_not_keep_an_idle_login(fb, console):
    with logged_in(fb, idle_seconds=0.5) as idle:
        eventually(lambda: idle.get("/api/approvals").status_code == 401)
    assert console.get("/api/approvals").is_success


def test_locking_or_the_last_logout_closes_the_port(own_fb):
    with logged_in(own_fb) as console:
        console.post("/api/login/end")
        eventually(lambda: is_closed(console.base_url.port))
    with logged_in(own_fb) as console:
        port = console.base_url.port
        own_fb.door("lock")
        eventually(lambda: is_closed(port))
        own_fb.admin("unlock")
        open_console(own_fb, port=port)
        assert console.get("/api/secrets").status_code == 401
    assert "never reachable" in inside(own_fb, "true", "--reach", f"localhost:{port}", status=126).stderr


def test_a_thread_cannot_reach_it(fb, console):
    own = f"127.0.0.1:{console.base_url.port}"
    assert "never reachable" in inside(fb, "true", "--reach", own, status=126).stderr
    assert "never reachable" in inside(fb, f"curl -s --noproxy '' {own}").stdout


def test_nor_can_one_that_reached_the_port_before_the_console_had_it(fb):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    with live_thread(fb, "--reach", f"127.0.0.1:{port}") as thread, logged_in(fb, port=port) as console:
        assert "<title>" in console.get("/").text
        assert thread.run(f"! curl -s 127.0.0.1:{port}") == ""


def test_nor_can_a_secret_that_is_bound_to_it(fb, console):
    address = str(console.base_url)
    fb.set_secret("BOUND", hosts=[address.rstrip("/")])
    fetch = f"curl -s -o /dev/null -w '%{{http_code}}' -H \"Authorization: Bearer $BOUND\" {address} || true"
    assert inside(fb, fetch, "-s", "BOUND").stdout in ("403", "502")
    with fb.lease("BOUND").http() as proxied:
        assert proxied.get(address).status_code in (403, 502)
    assert httpx.get(address, trust_env=False).status_code == 200
