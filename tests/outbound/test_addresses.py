"""The guard's rule, as a pure function. Nothing here opens a connection."""

from ipaddress import IPv6Address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom.outbound.addresses import may_dial

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254 172.16.0.1
    192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 224.0.0.1 239.1.1.1 240.0.0.1 255.255.255.255
    :: ::1 ::127.0.0.1 ::8.8.8.8 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
    2001::1 2001:db8::1 2002:7f00:1::1 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
    2130706433 0x7f.1 0177.0.0.1 127.1 localhost
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not may_dial(address, [])


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"])
def test_a_public_address_is_allowed(address):
    assert may_dial(address, [])


def test_the_operator_opens_only_the_ranges_that_are_listed():
    allow = [ip_network("10.1.0.0/16"), ip_network("fd00:1::/32")]
    addresses = ["10.1.2.3", "::ffff:10.1.2.3", "fd00:1::5", "10.2.0.1", "fd00:2::5", "127.0.0.1"]
    assert [address for address in addresses if may_dial(address, allow)] == addresses[:3]


@settings(derandomize=True, deadline=None)
@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_does_not_change_the_verdict(address):
    for prefix in ("::ffff:", "64:ff9b::"):
        assert may_dial(str(IPv6Address(f"{prefix}{address}")), []) == may_dial(str(address), [])
