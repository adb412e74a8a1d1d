"""All that the release offered is still there."""

import pytest

from released import declared, observed_commands, observed_servers
from released.breaks import breaks
from released.record import read

SURFACE = read("surface")
OBSERVED = observed_commands.SECTIONS | observed_servers.SECTIONS


@pytest.mark.parametrize("section", SURFACE)
def test_nothing_is_gone_or_changed(section, request):
    if section in OBSERVED:
        now = OBSERVED[section](request.getfixturevalue("folder"))
    else:
        now = declared.SECTIONS[section]()
    assert list(breaks(SURFACE[section], now)) == []


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"added": 1, "keys": ["c", "b", "a"]}, []),
        ({"parameters": {"x": {"default": 1}, "y": {"default": 2}}}, []),
        ({"parameters": {"x": {"default": 1}, "y": {}}}, ["/parameters/y is new, and required"]),
        ({"parameters": {"x": {"default": 2}}}, ["/parameters/x/default was 1, and is now 2"]),
        ({"parameters": {"x": {}}}, ["/parameters/x/default is gone"]),
        ({"parameters": {}}, ["/parameters/x is gone"]),
        ({"keys": ["a"]}, ["/keys/b is gone"]),
    ],
)
def test_only_an_optional_addition_is_no_break(change, found):
    released = {"parameters": {"x": {"default": 1}}, "keys": ["a", "b"]}
    assert list(breaks(released, released | change)) == found
