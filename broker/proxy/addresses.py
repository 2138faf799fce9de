"""What kind of address a name led to. Pure, so that it is tested without dialling anything."""

import ipaddress

from broker.hosts import Origin, as_address

# Cloud metadata services outside the link-local ranges: AWS over IPv6, and Alibaba.
_METADATA = (ipaddress.ip_address("fd00:ec2::254"), ipaddress.ip_address("100.100.100.200"))
# These carry an IPv4 address inside, which may be a private one.
_TRANSLATED = tuple(map(ipaddress.ip_network, ("64:ff9b::/32", "2002::/16", "::/96")))
_AZURE_HOST = ipaddress.ip_address("168.63.129.16")


def is_public(resolved: str) -> bool:
    address = as_address(resolved.partition("%")[0])
    if address is None or address == _AZURE_HOST or any(address in network for network in _TRANSLATED):
        return False
    return address.is_global and not address.is_multicast


def objection(origin: Origin, resolved: str) -> str | None:
    """Why a bound host must not be reached at the address that its name resolved to."""
    address = as_address(resolved.partition("%")[0])
    if address is None:
        return "that is not an IP address"
    if origin.scheme == "http" and not address.is_loopback:
        return "plain HTTP carries a value only to a loopback address"
    special = address.is_link_local or address.is_multicast or address.is_unspecified or address in _METADATA
    if special and as_address(origin.host) != address:
        return "link-local, metadata and multicast addresses are reached only when a binding spells them"
    return None
