"""Formulas as a graph of operations, in which each subexpression is held once."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tapewise.strategies.engine.formulas import Own
from tapewise.strategies.engine.program import Op
from tapewise.strategies.engine.streams import Input
from tapewise.strategies.engine.windows import Summary

TRADED = ""  # in place of a symbol's name
MAX_NODES = 4_096


class FormulaError(Exception):
    """Whoever catches it knows which formula, and where in it."""


class Feed(Enum):
    TRADES = auto()
    QUOTES = auto()  # the book's updates or, with no book, trades
    BOOK = auto()
    MARKS = auto()
    FUNDING = auto()
    BARS = auto()
    COLUMNS = auto()  # the extra ones of candles
    DECISIONS = auto()


class Stream(NamedTuple):
    """What gives a series its new values."""

    feed: Feed
    symbol: str = TRADED
    span_ns: int = 0  # of bars


class Extent(NamedTuple):
    """Of a window: one of the two is 0."""

    length: int = 0
    span_ns: int = 0


class WindowSpec(NamedTuple):
    summary: Summary
    extent: Extent
    rate: float = 0.0


class Reading(NamedTuple):
    """A value from outside: an Input of a symbol, a place in a bar, a column, or the trader's Own."""

    stream: Stream
    place: Input | Own | int | str


class Depth(NamedTuple):
    symbol: str
    side: int
    levels: int


@dataclass(frozen=True, eq=False)
class Node:
    index: int  # above those of its parts
    op: Op
    parts: tuple["Node", ...]
    detail: float | WindowSpec | Reading | Depth | None
    streams: frozenset[Stream]
    moves_with_time: bool
    depth: int

    @property
    def is_own(self) -> bool:
        return Stream(Feed.DECISIONS) in self.streams

    @property
    def window(self) -> WindowSpec:
        assert isinstance(self.detail, WindowSpec)
        return self.detail


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[object, Node] = {}

    def constant(self, value: float) -> Node:
        return self.node(Op.CONSTANT, detail=float(value))

    def reading(self, stream: Stream, place: Input | Own | int | str) -> Node:
        return self.node(Op.INPUT, detail=Reading(stream, place), streams=frozenset([stream]))

    def node(
        self,
        op: Op,
        *parts: Node | float,
        detail: float | WindowSpec | Reading | Depth | None = None,
        streams: frozenset[Stream] = frozenset(),
    ) -> Node:
        """It also has the streams of its parts. What depends on the trader moves only at decisions."""
        nodes = tuple(part if isinstance(part, Node) else self.constant(part) for part in parts)
        if (key := (op, nodes, detail, streams)) not in self._nodes:
            if len(self._nodes) >= MAX_NODES:
                raise FormulaError(f"the formulas come to more than {MAX_NODES:,} operations")
            streams = streams.union(*(part.streams for part in nodes))
            if Stream(Feed.DECISIONS) in streams:
                streams = frozenset([Stream(Feed.DECISIONS)])
            if isinstance(detail, WindowSpec):
                moves = bool(detail.extent.span_ns) and detail.summary != Summary.EMA
            else:
                moves = op == Op.SHARE_OF_PERIOD or any(part.moves_with_time for part in nodes)
            depth = max((part.depth + 1 for part in nodes), default=0)
            self._nodes[key] = Node(len(self._nodes), op, nodes, detail, streams, moves, depth)
        return self._nodes[key]


def all_under(*roots: Node) -> list[Node]:
    """With the roots, and each part before what is made of it."""
    found, waiting = set(roots), list(roots)
    while waiting:
        new = set(waiting.pop().parts) - found
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node.index)
