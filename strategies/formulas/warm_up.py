"""How much a window must have seen before a policy may decide, and so how much history a set needs."""

import math
from collections.abc import Sequence

from tapewise.strategies.engine.windows import Summary
from tapewise.strategies.formulas.graph import Feed, Node, Stream, WindowSpec, all_under
from tapewise.venue.units import DAY_NS

# An average never forgets. It is warm once all that came before its start would weigh at most this.
UNSEEN_WEIGHT = 0.01
_FIRST_BARS = 2  # the first may lack trades
_USUAL_FUNDING_NS = DAY_NS // 3


def values_due(counted: Node | Stream) -> int:
    """Of a window, or of a stream of bars."""
    if isinstance(counted, Stream):
        return _FIRST_BARS
    summary, (length, _), rate = counted.window
    if not length:
        return 1
    if summary == Summary.EMA and rate < 1:
        return math.ceil(math.log(UNSEEN_WEIGHT) / math.log1p(-rate))
    return length + (summary == Summary.VALUES)


def span_due_ns(counted: Node | Stream) -> int:
    """After those values."""
    if isinstance(counted, Stream):
        return 0
    summary, (_, span_ns), _ = counted.window
    return math.ceil(-math.log(UNSEEN_WEIGHT) * span_ns) if summary == Summary.EMA else span_ns


def history_ns(roots: Sequence[Node]) -> dict[Stream, int]:
    """How far back each stream must reach. A count of trades or book updates adds an unknown time."""
    reach: dict[Node, dict[Stream, int]] = {}
    for node in all_under(*roots):
        own = _longest([reach[part] for part in node.parts]) if node.parts else {}
        own |= {s: _FIRST_BARS * s.span_ns for s in node.streams if s not in own and not node.is_own}
        is_window = isinstance(node.detail, WindowSpec) and not node.is_own
        added_ns = span_due_ns(node) + _values_ns(node) if is_window else 0
        reach[node] = {stream: ns + added_ns for stream, ns in own.items()}
    return _longest([reach[root] for root in roots])


def _values_ns(window: Node) -> int:
    return values_due(window) * min(
        _USUAL_FUNDING_NS if s.feed == Feed.FUNDING else s.span_ns for s in window.streams
    )


def _longest(needs: Sequence[dict[Stream, int]]) -> dict[Stream, int]:
    return {stream: max(each.get(stream, 0) for each in needs) for need in needs for stream in need}
