"""Which addresses a value may be sent to. Pure, so that it is tested without dialling anything."""

import ipaddress

from broker.hosts import Origin, as_address

# Cloud metadata services outside the link-local ranges: AWS over IPv6, and Alibaba.
_METADATA = (ipaddress.ip_address("fd00:ec2::254"), ipaddress.ip_address("100.100.100.200"))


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
