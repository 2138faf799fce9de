"""Real HTTP clients find the proxy and the CA from their environment alone."""

import base64
import sys

import pytest

from tests.support.fb import MARKER
from tests.support.programs import need
from tests.support.servers import response

PRELUDE = "import os, sys; url = sys.argv[1]; headers = {'Authorization': 'Bearer ' + os.environ['T']}\n"
LIBRARIES = {
    "requests": "import requests; print(requests.post(url, b'hello', headers=headers).text)",
    "httpx": "import httpx; print(httpx.post(url, content=b'hello', headers=headers).text)",
    "urllib": "from urllib.request import *; print(urlopen(Request(url, b'hello', headers)).read().decode())",
}


@pytest.fixture(autouse=True)
def echoing_host(fb, server):
    fb.set_secret("T", hosts=[server.host])
    server.handler = lambda seen: response(b"%b, %b" % (seen.body(), seen.headers["authorization"].encode()))


def curl(options):
    return ["sh", "-c", f'exec "$0" --silent --show-error --data hello {options} "$1"', need("curl")]


@pytest.mark.parametrize("client", ["curl", *LIBRARIES])
def test_the_server_gets_the_token_and_the_client_does_not(fb, server, client):
    if client == "curl":
        command = curl('--oauth2-bearer "$T"')
    else:
        command = [sys.executable, "-c", PRELUDE + LIBRARIES[client]]
    done = fb.run("secret", "run", "-s", "T", *command, server.url)
    assert [seen.headers["authorization"] for seen in server.seen] == [f"Bearer {MARKER}"]
    assert done.stdout.startswith("hello, Bearer ")
    assert MARKER not in done.stdout + done.stderr


@pytest.mark.parametrize("login", ["user:{}", "{}:"])
def test_curl_with_the_token_in_either_half_of_a_basic_login(fb, server, login):
    done = fb.run("secret", "run", "-s", "T", *curl(f'--user "{login.format("$T")}"'), server.url)
    real = base64.b64encode(login.format(MARKER).encode()).decode()
    assert server.seen[0].headers["authorization"] == f"Basic {real}"
    assert done.stdout.startswith("hello, Basic ")
    assert real not in done.stdout
