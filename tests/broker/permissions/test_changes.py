"""Rules at the proxy, and changes to them reaching what is already running."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.support.fb import MARKER
from tests.support.http import fetch, request
from tests.support.permissions import add_rule, answer, decision, last_prompt, next_question, start_afresh
from tests.support.servers import Server, chunk, read_all, read_until


@pytest.fixture(autouse=True)
def shipped_rules(fb):
    start_afresh(fb)


def test_no_spelling_of_a_denied_path_gets_through(fb, server, lease):
    add_rule(fb, "deny", "http", f"GET {server.host}/admin")
    spellings = ("/admin", "/admin/x?y", "/a/../admin", "/%61dmin", "//admin", "/a/%2e%2e/admin", "/admin;x")
    assert {fetch(server, lease, target=target).status for target in spellings} == {403}
    assert server.seen == []
    assert fetch(server, lease, target="/administer").status == 200
    assert fetch(server, lease, "Content-Length: 0", method="PUT", target="/admin").status == 200


def test_the_refusal_says_what_which_rule_and_the_way_out(fb, server, lease):
    add_rule(fb, "deny", "http", f"{server.host}/admin")
    said = fetch(server, lease, target="/admin").body.decode()
    for part in (
        f"denied: GET {server.host}/admin",
        f"Rule: deny http {server.host}/admin",
        "fb policy edit",
    ):
        assert part in said


def test_an_asked_request_leaves_only_after_a_yes(fb, server, lease):
    add_rule(fb, "ask", "http", server.host)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(fetch, server, lease)
        question = next_question(fb)
        assert server.seen == []
        answer(fb, question)
        assert reply.result().status == 200
    assert last_prompt(fb)["ran"]


def test_a_new_deny_ends_an_open_stream(fb, server, lease):
    over = threading.Event()

    def stream(seen):
        seen.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"first\n"))
        over.wait(30)
        return chunk(b"second\n") + chunk(b"")

    server.handler = stream
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease, target="/events"))
        read_until(connection, b"first")
        add_rule(fb, "deny", "http", f"{server.host}/events")
        over.set()
        with suppress(ConnectionError):
            assert b"second" not in read_all(connection)


def test_a_new_deny_ends_that_hosts_tunnel_and_no_other(fb, lease):
    with Server(tls=False) as denied, Server(tls=False) as spared:
        with lease.tunnel(denied.host) as ended, lease.tunnel(spared.host) as kept:
            add_rule(fb, "deny", "http", denied.host)
            with suppress(ConnectionResetError):
                assert read_all(ended) == b""
            kept.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            read_until(kept, b"200 OK")
        with pytest.raises(AssertionError, match="403"):
            lease.tunnel(denied.host)


def test_a_new_deny_withdraws_a_lent_secret(fb, server):
    fb.set_secret("LENT", hosts=[server.host])
    lease = fb.lease("LENT")
    headers = {"Authorization": f"Bearer {lease['LENT']}"}
    with lease.http() as client:
        client.get(server.url, headers=headers)
        assert MARKER in server.seen.pop().headers["authorization"]
        add_rule(fb, "deny", "secret", "LENT")
        with suppress(httpx.TransportError):
            client.get(server.url, headers=headers)
    assert not any(MARKER.encode() in seen.raw for seen in server.seen)
    assert "deny secret LENT" in fb.run("secret", "run", "-s", "LENT", "true", status=126).stderr


def test_a_project_file_only_narrows(fb, server, lease):
    project = fb.user_home / "narrowed"
    (project / ".fb").mkdir(parents=True)
    (project / ".fb/policy.yaml").write_text(
        "switches: {all-commands: true}\n"
        "rules: [{allow: shell, match: '*', despite: git push *}, {deny: shell, match: ls},"
        " {deny: secret, match: T}]"
    )
    assert [decision(fb, text, project) for text in ("make", "git push", "ls")] == ["ask", "ask", "deny"]
    fb.run("secret", "run", "-s", "T", "true", cwd=project, status=126)
