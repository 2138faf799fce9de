import base64
import select
import socket

import pytest

from tests.support.fb import MARKER
from tests.support.servers import Server, response


@pytest.fixture(scope="module")
def api(fb):
    with Server(names=["api.example.test"]) as api:
        fb.set_secret("API", hosts=["*.example.test"])
        yield api


@pytest.fixture(params=[False, True], ids=["http", "https"])
def company_proxy(request, fb, api):
    """Sends every tunnel to `api`, so no name is ever looked up."""

    def relay(seen):
        if seen.headers.get("proxy-authorization") != f"Basic {base64.b64encode(b'me:p@ss').decode()}":
            return response(status="407 Login")
        if seen.method != "CONNECT":
            return response(seen.target.encode())
        seen.send(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", api.port)) as target:
            other = {target: seen.connection, seen.connection: target}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    break
                other[ready[0]].sendall(data)
        return None

    with Server(tls=request.param) as proxy:
        proxy.handler = relay
        fb.configure("upstream-proxy", proxy.url.replace("//", "//me:p%40ss@"))
        yield proxy
    fb.configure("upstream-proxy", "")


def call(fb, url="https://api.example.test/"):
    lease = fb.lease("API")
    with lease.http() as client:
        return client.get(url, headers={"Authorization": lease["API"]})


def test_requests_chain_through_a_company_proxy_that_never_sees_the_value(fb, api, company_proxy):
    assert call(fb).status_code == 200
    assert api.seen[-1].headers["authorization"] == MARKER
    assert "proxy-authorization" not in api.seen[-1].headers
    assert [seen.target for seen in company_proxy.seen] == ["api.example.test:443"]
    assert call(fb, "http://plain.test/x").text == "http://plain.test/x"
    assert "p%40ss" not in fb.run("config", "get").stdout


def test_a_company_proxy_that_refuses_is_named(fb, company_proxy):
    fb.configure("upstream-proxy", company_proxy.url)
    reply = call(fb)
    assert reply.status_code == 502
    assert "upstream proxy answered 407" in reply.text


def test_connect_to_changes_the_address_and_not_the_name_that_is_verified(fb, api):
    fb.configure("connect-to", f":443:127.0.0.1:{api.port}")
    assert call(fb).status_code == 200
    assert "not trusted" in call(fb, "https://other.example.test/").text
    fb.configure("connect-to", "")
