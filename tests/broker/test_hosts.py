import pytest

from broker.errors import BrokerError
from broker.hosts import parse_authority, parse_bound_host


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("API.Example.com.", "api.example.com"),
        ("https://example.com:443/", "example.com"),
        ("example.com:8443", "example.com:8443"),
        ("[0:0::1]:9000", "[::1]:9000"),
        ("http://127.0.0.1:8080", "http://127.0.0.1:8080"),
        ("*.example.com", "*.example.com"),
    ],
)
def test_hosts_are_stored_in_one_spelling(typed, stored):
    assert str(parse_bound_host(typed)) == stored


@pytest.mark.parametrize(
    "typed",
    ["", "*", "*.com", "a.*.com", "a.com/v1", "a.com:0", "a.com:70000", "u@a.com", "a b", "bücher.de", "ftp://a.com",
     "http://example.com", "http://127.0.0.1.example.com", "a.com\r\nX: y"],
)  # fmt: skip
def test_bad_hosts_are_refused(typed):
    with pytest.raises(BrokerError):
        parse_bound_host(typed)


@pytest.mark.parametrize(
    ("asked", "covered"),
    [("a.example.com", True), ("a.b.example.com", True), ("example.com", False), ("badexample.com", False),
     ("a.example.com.evil.test", False), ("a.example.com:8443", False)],
)  # fmt: skip
def test_a_wildcard_covers_subdomains_on_its_port(asked, covered):
    assert parse_bound_host("*.example.com").covers(parse_authority("https", asked)) is covered
