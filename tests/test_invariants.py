"""The invariants in docs/threat-model.md, each under its number."""

import base64
import json
import os
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, quote_plus

import httpx
import pytest
import trustme

from broker.admin.app import AREAS
from broker.door.operations import OPERATIONS
from broker.errors import BrokerError
from broker.leases import MAX_SUPERSEDED
from tests.support.decoding import readings
from tests.support.fb import MARKER, eventually
from tests.support.http import fetch, read_response, request
from tests.support.servers import Server, authority_pem, chunk, response

VALUE = MARKER.encode()


def holds_value(data):
    return any(VALUE in reading for reading in readings(data))


def tamper(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        assert database.execute(statement).rowcount


def test_1_no_operation_returns_a_value(fb, lease):
    answered = 0
    for operation in sorted(OPERATIONS.keys() - {b"lock", b"stop"}):
        for fields in ([], [b"T"], [b"3", b"0", b"/", b"/usr/bin/env", b"1", b"T", b"1", b"env", b"0"]):
            try:
                reply = b"".join(fb.door(operation.decode(), *fields))
                answered += 1
            except BrokerError as error:
                reply = str(error).encode()
            assert not holds_value(reply)
    assert answered >= 4


def test_1_every_change_at_the_admin_door_needs_proof(fb):
    unproven = fb.admin_client(proven=False)
    routes = [route for area in AREAS for route in area.proven.routes]
    assert len(routes) >= 9
    for route in routes:
        assert unproven.request(next(iter(route.methods)), route.path, json={}).status_code == 403
    assert {method for area in AREAS for route in area.reading.routes for method in route.methods} == {"GET"}


def test_2_another_port_of_the_bound_host_gets_only_the_placeholder(lease):
    with Server(tls=False) as other, lease.http() as client:
        client.get(other.url, headers={"Authorization": lease["T"]})
    assert other.seen[0].headers["authorization"] == lease["T"]


def test_2_a_host_bound_for_tls_gets_no_value_over_plain_http(fb):
    with Server(tls=False) as plain:
        fb.set_secret("TLS_ONLY", hosts=[plain.host])
        lease = fb.lease("TLS_ONLY")
        with lease.http() as client:
            client.get(plain.url, headers={"Authorization": lease["TLS_ONLY"]})
    assert plain.seen[0].headers["authorization"] == lease["TLS_ONLY"]


@pytest.mark.parametrize("options", [{"issuer": trustme.CA()}, {"names": ["other.test"]}])
def test_2_an_unverified_server_gets_nothing(fb, options):
    with Server(**options) as impostor:
        fb.set_secret("U", hosts=[impostor.host])
        lease = fb.lease("U")
        with lease.http() as client:
            reply = client.get(impostor.url, headers={"Authorization": lease["U"]})
    assert (reply.status_code, impostor.seen) == (502, [])
    assert "upstream-ca" in reply.text


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"Host: localhost", b"Host: other"), (b"Host:", b"X:"), (b"GET /", b"GET https://other/")],
)
def test_2_the_request_must_name_the_connect_target(fb, server, lease, old, new):
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease).replace(old, new))
        assert read_response(connection).status == 403
    assert not server.seen
    assert fb.audit()[-1]["decision"] == "deny"


def test_2_sni_must_name_the_connect_target(server, lease):
    context = lease.tls_context()
    context.check_hostname = False
    with pytest.raises((ssl.SSLError, ConnectionError)):
        context.wrap_socket(lease.tunnel(server.host), server_hostname="other.test")


def test_3_a_placeholder_anywhere_else_travels_as_text(server, lease):
    placeholder = lease["T"]
    headers = (f"X-Note: {placeholder}", f"Cookie: t={placeholder}", f"Content-Length: {len(placeholder)}")
    fetch(
        server,
        lease,
        *headers,
        method="POST",
        target=f"/{placeholder}?t={placeholder}",
        body=placeholder.encode(),
    )
    assert (server.seen[0].raw.count(placeholder.encode()), server.seen[0].raw.count(VALUE)) == (5, 1)


@pytest.mark.parametrize("header", ["Bearer x{}", "Bearer {}x", "Bearer a {}", "Bearer {0},Bearer {0}"])
def test_3_a_placeholder_inside_other_text_is_not_swapped(server, lease, header):
    with lease.http() as client:
        client.get(server.url, headers={"Authorization": header.format(lease["T"])})
    assert VALUE not in server.seen[0].raw


def test_4_every_part_of_a_response_is_scrubbed_and_the_scrub_recorded(fb, server, lease):
    def reply_with(text):
        body = b"".join(chunk(bytes([byte])) for byte in b"<" + text + b">")
        start = b"HTTP/1.1 103 Hints\r\nLink: %b\r\n\r\nHTTP/1.1 401 Bad %b\r\nX: %b\r\n" % (text, text, text)
        return start + b"Transfer-Encoding: chunked\r\n\r\n" + body + b"0\r\nY: %b\r\n\r\n" % text

    server.answer(reply_with(VALUE))
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease, "Connection: close"))
        received = connection.makefile("rb").read()
    assert received.count(lease["T"].encode()) == 5
    assert not holds_value(received)
    assert eventually(lambda: fb.audit()[-1].get("scrubbed")) == 5


@pytest.mark.parametrize(
    "repeat",
    [
        lambda text: quote(text, safe="").encode(),
        lambda text: quote_plus(text).replace("~", "%7E").encode(),
        lambda text: json.dumps(text).encode(),
        lambda text: base64.encodebytes(b"x" * 31 + text.encode("latin-1")),
        lambda text: json.dumps(base64.encodebytes(text.encode("latin-1") * 3).decode()).encode(),
    ],
)
@pytest.mark.parametrize("place", [{}, {"query": "key"}])
def test_4_the_request_is_scrubbed_however_the_server_spells_it(fb, server, place, repeat):
    value = f"ä{MARKER}ß"
    name = "IN_QUERY" if place else "IN_HEADER"
    fb.set_secret(name, value, hosts=[server.host], **place)
    lease, sent = fb.lease(name), []

    def echo(seen):
        sent.append(repeat(f"{seen.target} {seen.headers['authorization']} and more"))
        return response(sent[0])

    server.handler = echo
    with lease.http() as client:
        body = client.get(f"{server.url}/?key={lease[name]}", headers={"Authorization": lease[name]}).content
    assert holds_value(sent[0])
    assert not holds_value(body)
    assert len(body) == len(sent[0])


def test_4_a_replaced_value_stays_masked_for_a_running_command(fb, server):
    fb.set_secret("OLD", hosts=[server.host])
    lease = fb.lease("OLD")
    server.answer(response(VALUE + b" second-value"))
    for value in ("second-value", "third-value"):
        fb.set_secret("OLD", value)
    with lease.http() as client:
        assert client.get(server.url).text == f"{lease['OLD']} {lease['OLD'][:12]}"
        for number in range(MAX_SUPERSEDED - 1):
            fb.set_secret("OLD", f"value-number-{number}")
        assert client.get(server.url).text == f"{MARKER} {lease['OLD'][:12]}"


def test_4_an_echoed_basic_login_is_scrubbed(server, lease):
    server.handler = lambda seen: response(json.dumps(seen.headers).encode())
    with lease.http() as client:
        echoed = client.get(server.url, auth=("user", lease["T"])).json()["authorization"]
    assert lease["T"][1:-1].encode() in base64.b64decode(echoed.removeprefix("Basic "))


def test_4_a_later_response_without_the_placeholder_is_scrubbed_too(server, lease):
    server.answer(response(VALUE))
    with lease.http() as client:
        assert client.get(server.url).text == lease["T"]


def test_5_the_record_outlives_a_broker_that_is_killed_as_the_server_sees_the_request(own_fb, server):
    own_fb.set_secret("T", hosts=[server.host])
    lease, broker = own_fb.lease("T"), own_fb.json("broker", "status")["pid"]
    server.handler = lambda _: os.kill(broker, signal.SIGKILL) or response(b"")
    with lease.http() as client, pytest.raises(httpx.TransportError):
        client.get(f"{server.url}/recorded-first", headers={"Authorization": f"Bearer {lease['T']}"})
    assert "/recorded-first" in own_fb.run("audit", "list", "--json").stdout
    own_fb.run("audit", "verify")


def test_5_no_record_no_use(own_fb, server):
    own_fb.set_secret("T", hosts=[server.host])
    lease = own_fb.lease("T")
    fail = "CREATE TRIGGER fail BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'no room'); END"
    own_fb.audit()
    tamper(own_fb.home / "audit.db", fail)
    fetch(server, lease)  # The journal still takes this one.
    for reading in ("list", "verify"):  # Neither passes off what the database has as the whole log.
        assert "newest audit records" in own_fb.run("audit", reading, status=125).stderr
    served, reply = len(server.seen), fetch(server, lease)
    assert (reply.status, len(server.seen)) == (503, served)
    assert b"audit log" in reply.body
    assert "audit log" in own_fb.run("secret", "run", "-s", "T", "true", status=125).stderr

    tamper(own_fb.home / "audit.db", "DROP TRIGGER fail")
    assert fetch(server, lease).status == 200
    allowed = [one for one in own_fb.audit() if (one["event"], one.get("decision")) == ("request", "allow")]
    assert len(allowed) == len(server.seen)
    own_fb.run("audit", "verify")


BROKEN_CHECK = """
import runpy
from broker.credentials.token import TokenLoan

async def claim(self, incoming):
    raise ValueError(self.secret.value)

TokenLoan.claim = claim
runpy.run_module("broker", run_name="__main__")
"""


def test_6_a_check_that_crashes_denies_and_its_error_is_not_quoted(own_fb, server):
    own_fb.set_secret("T", hosts=[server.host])
    own_fb.stop()
    with subprocess.Popen(
        [sys.executable, "-c", BROKEN_CHECK], env=own_fb.env, stderr=subprocess.PIPE
    ) as broker:
        try:
            assert b"serving" in broker.stderr.readline()
            reply = fetch(server, own_fb.lease("T"))
        finally:
            broker.terminate()
        log = broker.stderr.read()
    assert (reply.status, server.connections) == (503, 0)
    assert b"ValueError" in log
    assert not holds_value(log + reply.body)


def test_7_a_value_is_in_no_output_log_state_file_or_environment(own_fb, server):
    fb = own_fb
    server.handler = lambda seen: response(seen.raw)
    use = f'env; curl -sSv -u "me:$T" {server.url}; curl -sSv -H "Authorization: Bearer $T" {server.url}'
    runs = [
        fb.admin("secret", "set", "T", "--host", server.host, stdin=MARKER),
        fb.admin("secret", "set", "T", "--host", "bad host", stdin=MARKER, status=125),
        fb.admin("secret", "set", "A", "--kind", "aws", stdin=MARKER, status=125),
        fb.admin("secret", "set", "T", MARKER, status=125),
        fb.run("secret", "run", "-s", "T", "sh", "-c", use, env={"T": MARKER}),
        fb.admin("key", "rotate"),
        fb.admin("backup", fb.folder / "backup"),
        *(
            fb.run(*words.split(), "--json")
            for words in ("secret list", "secret history T", "audit list", "doctor")
        ),
    ]
    assert [holds_value(seen.raw) for seen in server.seen] == [True, True]
    assert not any(holds_value((run.stdout + run.stderr).encode()) for run in runs)
    invalid = fb.admin_client().post("/secrets/set", json={"value": base64.b64encode(VALUE).decode()})
    assert not holds_value(invalid.content)
    files = [path for path in fb.folder.rglob("*") if path.is_file()]
    assert len(files) > 5
    assert not [path for path in files if holds_value(path.read_bytes())]
    assert not [path for path in files if path.stat().st_mode & 0o077]


def test_7_the_broker_leaves_no_core_dump_and_cannot_be_read(new_fb):
    new_fb.init()
    # Without capabilities, root too is a mere process of the same user.
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    with subprocess.Popen([*drop, "fb", "broker", "serve"], env=new_fb.env, stderr=subprocess.PIPE) as broker:
        try:
            assert b"serving" in broker.stderr.readline()
            limits = Path(f"/proc/{broker.pid}/limits").read_text()
            peek = subprocess.run([*drop, "cat", f"/proc/{broker.pid}/environ"], capture_output=True)
        finally:
            broker.terminate()
    assert "Max core file size 0 0" in " ".join(limits.split())
    assert b"Permission denied" in peek.stderr


def test_8_a_binding_edited_in_the_database_opens_nothing(own_fb):
    own_fb.set_secret("T", hosts=["a.test"])
    own_fb.stop()
    tamper(
        own_fb.home / "vault.db",
        "UPDATE records SET binding = replace(binding, 'a.test', 'b.test') WHERE name = 'T'",
    )
    assert "altered" in own_fb.run("secret", "run", "-s", "T", "true", status=125).stderr


def test_8_the_environment_that_starts_the_broker_chooses_no_roots_and_no_proxy(new_fb, server):
    new_fb.init().set_secret("T", hosts=[server.host])
    new_fb.stop()
    (new_fb.work / "ca.pem").write_text(authority_pem())
    (new_fb.work / "broker").mkdir()
    (new_fb.work / "broker/__init__.py").write_text("raise SystemExit('the project was imported')")
    with socket.create_server(("127.0.0.1", 0)) as trap:
        planted = {"SSL_CERT_FILE": str(new_fb.work / "ca.pem"), "SSLKEYLOGFILE": str(new_fb.work / "keys")}
        planted |= {
            "HTTPS_PROXY": f"http://127.0.0.1:{trap.getsockname()[1]}",
            "PYTHONPATH": str(new_fb.work),
        }
        new_fb.run("broker", "start", env=planted)
        assert b"not trusted" in fetch(server, new_fb.lease("T")).body
    assert not (new_fb.work / "keys").exists()
