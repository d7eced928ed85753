"""Which network addresses belong to the public internet."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

NAT64 = ip_network("64:ff9b::/96")
# Clouds serve metadata from these, which not every Python knows to be private.
CLOUD_SERVICES = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(text: str) -> bool:
    """Whether an IP address is on the public internet, also when an IPv6 one wraps an IPv4 one."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    special = address.is_multicast or address.is_reserved or any(address in network for network in CLOUD_SERVICES)
    return address.is_global and not special


def is_this_machine(host: str | None) -> bool:
    """Whether a host is one of loopback's usual names."""
    return host in ("localhost", "127.0.0.1", "::1")
