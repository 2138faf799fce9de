import pytest

from broker.hosts import Origin
from broker.proxy.addresses import objection

NAMED = Origin("https", "api.example.com", 443)


@pytest.mark.parametrize(
    "address",
    [
        "169.254.169.254",
        "::ffff:169.254.169.254",
        "fe80::1%eth0",
        "fd00:ec2::254",
        "0.0.0.0",
        "224.0.0.1",
        "x",
    ],
)
def test_a_name_may_not_resolve_to_a_special_address(address):
    assert objection(NAMED, address)


@pytest.mark.parametrize("address", ["93.184.216.34", "10.1.2.3", "127.0.0.1", "2606:2800::1"])
def test_tls_may_go_to_public_and_company_addresses(address):
    assert objection(NAMED, address) is None


def test_a_binding_that_spells_an_address_may_use_it():
    assert objection(Origin("https", "169.254.1.1", 443), "169.254.1.1") is None


def test_plain_http_goes_to_loopback_alone():
    origin = Origin("http", "app.localhost", 80)
    assert objection(origin, "10.1.2.3")
    assert objection(origin, "::1") is None
