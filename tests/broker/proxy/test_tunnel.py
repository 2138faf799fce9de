import socket
import ssl
import threading
from contextlib import suppress

import pytest
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.support.fb import MARKER, eventually
from tests.support.http import fetch, read_response
from tests.support.servers import Server, authority, authority_pem, free_port, read_all, response


def test_an_unbound_host_is_tunnelled_untouched(fb, lease):
    only_the_real_server = ssl.create_default_context(cadata=authority_pem())
    with (
        Server() as other,
        only_the_real_server.wrap_socket(lease.tunnel(other.host), server_hostname="localhost") as tls,
    ):
        sent = f"GET / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {lease['T']}\r\n\r\n".encode()
        tls.sendall(sent)
        assert read_response(tls).status == 200
    assert other.seen[0].raw == sent
    assert (fb.audit()[-1]["event"], fb.audit()[-1]["host"]) == ("tunnel", other.host)


@pytest.mark.usefixtures("crowd")
def test_a_tunnel_passes_early_bytes_and_a_half_close(lease):
    with socket.create_server(("127.0.0.1", 0)) as listener, lease.dial() as connection:
        port = listener.getsockname()[1]
        connection.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.0\r\n%b\r\nearly" % (port, lease.login))
        connection.shutdown(socket.SHUT_WR)
        with listener.accept()[0] as accepted:
            accepted.sendall(read_all(accepted).upper())
        assert read_all(connection).endswith(b"\r\n\r\nEARLY")


def test_a_closed_port_gives_502_with_the_cause(lease):
    with lease.dial() as connection:
        connection.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n%b\r\n" % (free_port(), lease.login))
        reply = read_response(connection)
    assert reply.status == 502
    assert b"refused" in reply.body


@pytest.fixture(scope="module")
def websocket(fb):
    def talk(peer):
        token = peer.request.headers["Authorization"].removeprefix("Bearer ")
        peer.send("first " + token)
        peer.send([token[:7], token[7:], "!"])
        for message in peer:
            peer.send(message)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert("localhost").configure_cert(context)
    with serve(talk, "127.0.0.1", 0, ssl=context, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"localhost:{server.socket.getsockname()[1]}"
        fb.set_secret("WS", hosts=[host])
        yield host, fb.lease("WS")


@pytest.mark.usefixtures("crowd")
def test_websockets_are_relayed_and_scrubbed(fb, websocket):
    host, lease = websocket
    login = {"Authorization": f"Bearer {lease['WS']}"}
    options = {"ssl": lease.tls_context(), "additional_headers": login, "max_size": None}
    with connect(f"wss://{host}", sock=lease.tunnel(host), **options) as peer:
        assert peer.recv(10) == "first " + lease["WS"]
        assert peer.recv(10) == lease["WS"] + "!"
        for message in (MARKER[:5], "", b"\xff" * 3_000_000):
            peer.send(message)
            assert peer.recv(10) == message
        assert peer.ping().wait(10)
    record = eventually(lambda: [one for one in fb.audit() if one.get("status") == 101])
    assert record[0]["scrubbed"] == 2


def test_an_upgrade_that_cannot_be_scrubbed_is_not_offered(server, lease):
    assert fetch(server, lease, "Connection: Upgrade", "Upgrade: h2c").status == 200
    assert "upgrade" not in server.seen[0].headers
    server.answer(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + MARKER.encode())
    assert fetch(server, lease, "Connection: Upgrade", "Upgrade: h2c").status == 502


@pytest.mark.usefixtures("crowd")
def test_a_declined_upgrade_leaves_the_connection_usable(server, lease):
    server.answer(response(b"no", status="426 Upgrade Required"))
    with lease.http() as client:
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
        assert [client.get(server.url, headers=upgrade).status_code for _ in range(2)] == [426, 426]


def fill(connection):
    """Send until every buffer on the way is full. Returns how much that took."""
    connection.settimeout(0.3)
    sent = 0
    with suppress(TimeoutError):
        while True:
            sent += connection.send(bytes(1 << 16))
    return sent


@pytest.mark.usefixtures("crowd")
def test_what_a_command_sent_before_it_exited_still_arrives(fb, lease):
    short = fb.lease("T")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        with short.tunnel(host) as connection:
            sent = fill(connection)
        short.close()
        with pytest.raises(AssertionError, match="407"):
            short.tunnel(host)
        with listener.accept()[0] as accepted:
            assert len(read_all(accepted)) == sent


@pytest.mark.parametrize("revocation", [("lock",), ("policy", "deny", "http", "127.0.0.1")])
def test_a_revocation_cuts_the_tunnel_of_a_command_that_exited(own_fb, revocation):
    own_fb.set_secret("T", hosts=["a.test"])
    short = own_fb.lease("T")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with short.tunnel(f"127.0.0.1:{listener.getsockname()[1]}") as connection:
            fill(connection)
        short.close()
        own_fb.admin(*revocation)
        with listener.accept()[0] as accepted, pytest.raises(ConnectionResetError):
            read_all(accepted)
