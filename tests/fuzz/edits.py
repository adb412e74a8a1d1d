"""Reads a fuzzer's bytes as edits to something valid, since checksums and JSON would stop raw ones early."""

import copy
import math

ODD_VALUES = (
    *(None, True, 0, -1, 1, 2, 7, 1_000, 2**31, 2**63, -(2**63) - 1, 10**400),
    *(0.0, -0.5, 1e-300, 1e300, math.nan, math.inf),
    *("", "0", "-1", "NaN", "Infinity", "1e999999", "1e30", "x", "\0", "\ud800", "9" * 5_000),
    *([], [[]], [None], {}, {"": None}),
)


class Choices:
    def __init__(self, data):
        self._data, self._at = data, 0

    def __bool__(self):
        return self._at < len(self._data)

    def below(self, count):
        size = 1 if count <= 256 else 3
        self._at += size
        return int.from_bytes(self._data[self._at - size : self._at], "little") % count

    def one_of(self, options):
        return (options := list(options))[self.below(len(options))]


def edited_bytes(content, choices, most=6):
    content = bytearray(content)
    for _ in range(most):
        if not (choices and content):
            break
        at, kind = choices.below(len(content)), choices.below(8)
        if kind == 0:
            del content[at:]
        elif kind == 1:
            content[at : at + 8] = choices.one_of((b"\0" * 8, b"\xff" * 8, b"\xff" * 7 + b"\x7f"))
        else:
            content[at] = choices.below(256)
    return bytes(content)


def edited_tree(tree, choices, most=3):
    """Of JSON values."""
    tree = copy.deepcopy(tree)
    for _ in range(most):
        if not (choices and (places := list(_places_in(tree)))):
            break
        (parent, key), kind = choices.one_of(places), choices.below(6)
        if kind == 0:
            del parent[key]
        elif kind == 1:
            other, own = choices.one_of(places)
            parent[key] = copy.deepcopy(other[own])
        else:
            parent[key] = copy.deepcopy(choices.one_of(ODD_VALUES))
    return tree


def _places_in(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places_in(tree[key])
