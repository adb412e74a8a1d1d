"""The guard, on made-up tables of the kernel."""

import pytest

import loopback

HEADINGS = {
    "dev": "Inter-|\n face |\n    lo: 0 0\n",
    "route": "Iface\tDestination\n",
    "ipv6_route": "0 80 lo\n",
}


@pytest.mark.parametrize(
    ("table", "row", "found"),
    [
        ("dev", "", []),
        ("dev", "  eth0: 0 0\n", ["interface eth0"]),
        ("route", "eth0\t00000000\n", ["a route by eth0"]),
        ("ipv6_route", "0 00 tun0\n", ["a route by tun0"]),
    ],
)
def test_any_other_interface_or_route_is_a_way_out(tmp_path, table, row, found):
    for name, text in HEADINGS.items():
        (tmp_path / name).write_text(text + row * (name == table))
    assert loopback.ways_out(tmp_path) == found


def test_a_way_out_stops_the_run(monkeypatch):
    monkeypatch.setattr(loopback, "ways_out", lambda: ["interface eth0"])
    with pytest.raises(pytest.UsageError, match="could dial out"):
        loopback.pytest_configure()
