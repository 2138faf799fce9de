import base64
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from broker.binding import Binding, Secret
from broker.config import Config
from broker.credentials.loan import Lender
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError
from tests.support.fb import MARKER
from tests.support.servers import response


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.mark.parametrize(
    "spell",
    ["Bearer {}".format, "token {}".format, "bearer {}".format, str, lambda token: basic(f"user:{token}"),
     lambda token: basic(f"{token}:")],
)  # fmt: skip
def test_authorization_schemes(server, lease, spell):
    with lease.http() as client:
        client.get(server.url, headers={"Authorization": spell(lease["T"])})
    assert server.seen[0].headers["authorization"] == spell(MARKER)


def test_a_named_header_and_two_query_parameters_in_one_request(fb, server):
    fb.set_secret("H", "header-value", hosts=[server.host], header="X-Api-Key")
    fb.set_secret("Q", MARKER, hosts=[server.host], query="key")
    fb.set_secret("Q2", b"two\nlines", hosts=[server.host], query="other")
    lease = fb.lease("H", "Q", "Q2")
    with lease.http() as client:
        query = {"key": lease["Q"], "note": lease["Q"], "other": lease["Q2"]}
        client.get(server.url, params=query, headers={"x-api-key": lease["H"], "Authorization": lease["H"]})
    [seen] = server.seen
    assert (seen.headers["x-api-key"], seen.headers["authorization"]) == ("header-value", lease["H"])
    assert parse_qs(urlsplit(seen.target).query) == {
        "key": [MARKER],
        "note": [lease["Q"]],
        "other": ["two\nlines"],
    }


@pytest.mark.parametrize("prefix", ["ghp_", "sk-ant-oat01-", "sk_live_", ""])
def test_a_placeholder_keeps_the_length_and_the_public_prefix_alone(prefix):
    secret = Secret("X", "token", 1, 0, Binding(hosts=("a.test",)), prefix.encode() + b"%" * 30)
    lender = Lender(SimpleNamespace(config=Config({})), None)
    first, second = (TokenLoan(secret, lender).environment({})["X"] for _ in range(2))
    assert first.startswith(prefix)
    assert set(first[len(prefix) :]) <= set("0123456789abcdef")
    assert len(first) == len(secret.value)
    assert first != second


@pytest.mark.parametrize(
    ("typed", "stored"),
    [(b"abc\n", b"abc"), (b"abc\r\n", b"abc"), (b"\xef\xbb\xbfabc\r\n", b"abc"), (b"a\nb\n", b"a\nb\n"),
     (b"\0\xff\n", b"\0\xff\n")],
)  # fmt: skip
def test_only_a_single_line_loses_its_ending(typed, stored):
    assert TokenLoan.from_input(typed) == stored


@pytest.mark.parametrize("value", [b"token\r\nX-Injected: 1", b"tiny", b"a" * 20_000, b" padded-token "])
def test_a_value_that_a_header_cannot_carry_safely_cannot_be_bound(value):
    TokenLoan.check("X", value, Binding())
    with pytest.raises(BrokerError):
        TokenLoan.check("X", value, Binding(hosts=("a.test",)))


def test_a_header_token_loses_its_outer_white_space_so_that_an_echo_is_scrubbed(fb, server):
    fb.set_secret("PADDED", f" {MARKER} \t\n\n", hosts=[server.host])
    server.handler = lambda seen: response(seen.headers["authorization"].split()[1].encode())
    lease = fb.lease("PADDED")
    with lease.http() as client:
        echoed = client.get(server.url, headers={"Authorization": f"Bearer {lease['PADDED']}"}).text
    assert (server.seen[0].headers["authorization"], echoed) == (f"Bearer {MARKER}", lease["PADDED"])
