import pytest

from tests.support.fb import MARKER, eventually
from tests.support.http import fetch, read_response, request
from tests.support.servers import Server, read_all, read_until


@pytest.mark.parametrize(
    "login", [b"", b"Proxy-Authorization: Basic Zm86Zm8=\r\n", b"Proxy-Authorization: Basic =\r\n"]
)
def test_without_a_lease_the_challenge_allows_a_retry_on_the_same_connection(server, lease, login):
    connect = b"CONNECT %b HTTP/1.0\r\n" % server.host.encode()
    with lease.dial() as connection:
        connection.sendall(connect + login + b"\r\n")
        challenge = read_response(connection)
        assert (challenge.status, challenge.headers["Proxy-Authenticate"]) == (407, 'Basic realm="fb"')
        connection.sendall(connect + lease.login + b"\r\n")
        assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 200")
    assert server.connections == 0


def test_a_lease_and_its_connections_end_with_its_process(fb, server, lease):
    short = fb.lease("T")
    with short.connect(server.host) as connection:
        short.close()
        assert read_all(connection) == b""
    with pytest.raises(AssertionError, match="407"):
        short.tunnel(server.host)


def test_a_placeholder_is_worth_nothing_in_another_lease(fb, server, lease):
    with fb.lease("T").http() as client:
        client.get(server.url, headers={"Authorization": f"Bearer {lease['T']}"})
    assert server.seen[0].headers["authorization"] == f"Bearer {lease['T']}"


def test_plain_http_on_loopback_works_by_url_and_by_tunnel(fb):
    with Server(tls=False) as plain:
        fb.set_secret("P", hosts=[plain.url])
        lease = fb.lease("P")
        with lease.http() as client:
            client.get(f"{plain.url}/a?b", headers={"Authorization": lease["P"]})
        with lease.tunnel(plain.host) as connection:
            connection.sendall(request(plain, {"T": lease["P"]}))
            read_response(connection)
    assert [seen.headers["authorization"] for seen in plain.seen] == [MARKER, f"Bearer {MARKER}"]
    assert plain.seen[0].target == "/a?b"
    assert "proxy-authorization" not in plain.seen[0].headers


@pytest.mark.parametrize(
    ("headers", "status", "cause"),
    [
        (("Content-Length: 1", "Transfer-Encoding: chunked"), 400, b"Content-Length"),
        (("Bad Name: x",), 400, b"header"),
        (("X: " + "a" * 300_000,), 431, b"128 KiB"),
    ],
)
def test_a_malformed_request_gets_one_line_and_goes_nowhere(server, lease, headers, status, cause):
    reply = fetch(server, lease, *headers)
    assert (reply.status, reply.body.count(b"\n")) == (status, 1)
    assert cause in reply.body
    assert not server.seen


def test_large_headers_below_the_limit_pass(server, lease):
    assert fetch(server, lease, "Cookie: " + "a" * 100_000).status == 200


@pytest.mark.parametrize("line", [b"GET / HTTP/1.1", b"CONNECT a:0 HTTP/1.1", b"GET http://a@b/ HTTP/1.1"])
def test_a_request_that_names_no_host_is_refused(lease, line):
    with lease.dial() as connection:
        connection.sendall(line + b"\r\n" + lease.login + b"\r\n")
        assert read_response(connection).status == 400


def test_a_new_version_reaches_an_open_connection_and_removal_ends_it(fb, server):
    fb.set_secret("R", "first-value", hosts=[server.host])
    lease = fb.lease("R")
    with lease.connect(server.host) as connection:
        fb.set_secret("R", "second-and-longer-value")
        connection.sendall(request(server, {"T": lease["R"]}))
        read_response(connection)
        assert server.seen[0].headers["authorization"] == "Bearer second-and-longer-value"
        fb.api("/secrets/remove", {"name": "R"})
        assert read_all(connection) == b""


def test_the_record_says_who_what_where_and_how_it_went(fb, server, lease):
    fetch(server, lease, target="/path?private=query")
    record = eventually(lambda: (last := fb.audit()[-1]).get("status") and last)
    expected = {
        "program": "sh",
        "pid": lease.process.pid,
        "secrets": ["T"],
        "host": server.host,
        "path": "/path",
    }
    assert record.items() >= (expected | {"decision": "allow", "status": 200}).items()


def test_another_host_header_passes_only_where_no_secret_is_bound(fb, lease):
    with Server(tls=False) as plain:
        fb.set_secret("HERE", hosts=[plain.url])
        for one, status in ((lease, 200), (fb.lease("HERE"), 403)):
            with one.http() as client:
                assert client.get(plain.url, headers={"Host": "app.test"}).status_code == status
    assert [seen.headers["host"] for seen in plain.seen] == ["app.test"]


def test_a_new_binding_ends_only_the_connections_that_it_affects(fb, server):
    def is_open(connection):
        connection.settimeout(0.1)
        try:
            return connection.recv(1) != b""
        except TimeoutError:
            return True
        except ConnectionError:
            return False

    fb.set_secret("B", hosts=[server.host])
    lease = fb.lease("B")
    with (
        Server() as added,
        Server() as other,
        lease.connect(server.host) as bound,
        lease.tunnel(added.host) as newly_bound,
        lease.tunnel(other.host) as unrelated,
    ):
        for binding, expected in (
            ({"used_by": ["curl"]}, [True, True, True]),
            ({"hosts": [server.host, added.host]}, [True, False, True]),
            ({"hosts": [added.host]}, [False, False, True]),
        ):
            fb.api("/secrets/bind", {"name": "B", "binding": binding})
            assert [is_open(one) for one in (bound, newly_bound, unrelated)] == expected
