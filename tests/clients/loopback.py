"""A pytest plugin that stops the run, before any client is imported, unless loopback is the only network."""

import fcntl
import os
import socket
import struct
from pathlib import Path

import pytest

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def ways_out(tables=Path("/proc/self/net")):
    """The interfaces and routes of this network namespace, other than loopback's."""
    interfaces = [line.partition(":")[0].strip() for line in _lines(tables / "dev")[2:]]
    routed = [line.split()[0] for line in _lines(tables / "route")[1:]]
    if (tables / "ipv6_route").exists():
        routed += [line.split()[-1] for line in _lines(tables / "ipv6_route")]
    found = [f"interface {name}" for name in interfaces if name != "lo"]
    return found + sorted({f"a route by {name}" for name in routed if name != "lo"})


def pytest_configure():
    try:
        found = ways_out()
    except OSError as error:
        raise pytest.UsageError(f"cannot tell whether the clients could dial out: {error}") from None
    if found:
        raise pytest.UsageError(f"the clients could dial out ({', '.join(found)}): use `make clients`")
    with socket.socket() as handle:  # a new namespace's loopback is down
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


def _lines(path):
    return path.read_text().splitlines()
