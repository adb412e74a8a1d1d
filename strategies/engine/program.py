"""The one kernel that runs any formulas. They are data: steps that read and write a table of values.

Within a program, NaN marks what has no value yet. No window takes it in, and `shown` turns it into 0.
"""

import math
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from tapewise.strategies.engine.windows import Entry, Summary, Window, expire, mean_distance, push, total_of
from tapewise.venue.compiler import Record, Table, called_kernel, kernel
from tapewise.venue.engine.book import ladder_of, level_at
from tapewise.venue.engine.market_data import MarketData
from tapewise.venue.engine.state import Settlement
from tapewise.venue.units import DAY_NS, NEVER_NS, SCALE

ALWAYS = -1  # every bit of a push's `c`, and of `fired`
_LARGEST = 1e30  # within float32, and far from overflowing when squared


class Op(IntEnum):
    # These are no steps: their values are put in place from outside.
    CONSTANT = auto()
    INPUT = auto()
    # Of values a, b and c.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    LESS = auto()
    EQUAL = auto()
    LARGER = auto()
    ABS = auto()
    LOG = auto()
    SQRT = auto()
    TANH = auto()
    WHERE = auto()
    OR_ZERO = auto()
    COPY = auto()
    RANK = auto()  # this and the next only copy: `cross_section.py` does the rest
    DEMEAN = auto()
    SHARE_OF_PERIOD = auto()  # how far the clock is through a period of a days
    DEPTH = auto()  # of source a, on side b, over c levels
    # Values a and b go into window `out`, if one of the bars c has just finished.
    PUSH = auto()
    # Of window a.
    SUM = auto()
    MAX = auto()
    MEAN = auto()
    COVARIANCE = auto()
    EMA = auto()
    LAG = auto()
    MEAN_DISTANCE = auto()  # from value b


class Step(NamedTuple):
    op: int
    out: int
    a: int
    b: int
    c: int
    alike: int = 1  # how many steps from here on have this op and, of pushes, this kind of window


class Section(NamedTuple):
    """The steps for one occasion, such as a trade of one symbol."""

    start: int
    stop: int


class Warmth(Record):
    """What a window or a bar must still see. It counts only once those that it is made from are warm."""

    values_due: int
    span_ns: int
    warm_at_ns: int
    first_part: int  # rows of `parts`
    last_part: int


class Bar(Record):
    """The one that is forming."""

    source: int
    span_ns: int
    place: int  # of the last finished one's open, high, low, close and volume
    warmth: int
    ends_ns: int  # NEVER_NS until a trade opens it
    open: int
    high: int
    low: int
    close: int
    volume: float


class Column(NamedTuple):
    """An extra one of a source's candles."""

    source: int
    key: int
    place: int


class Crossing(NamedTuple):
    """An output that is set against those of the other symbols."""

    op: int
    output: int


class Source(Record):
    """A symbol whose market the formulas read."""

    symbol_id: int
    place: int  # of its values
    has_quotes: bool  # whether any formula needs its bid, ask or book
    has_marks: bool
    awaits_book: bool  # its past came without the book that will follow, so trades must not stand in for it
    bid: int  # at the last book update, as are the next three
    ask: int
    bid_qty: int
    ask_qty: int
    marked_until_ns: int
    settled_ns: int
    next_settlement: int
    settlements: Table[Settlement]  # in order, up to one at NEVER_NS
    data: MarketData


class Program(Record):
    now_ns: int
    due_ns: int  # when a bar next ends or funding settles
    digest: int  # of its formulas, so that no memory of others is recalled
    is_warm: bool
    awaits_past: bool  # it is not warm before then, however long it runs
    awaited_warmths: int  # the first so many are the features'; the rest, only a reward's
    awaited_outputs: int
    inputs: int  # a trader's own program has the market's outputs for its first values
    features: int  # and the features for the first of those
    funding_interval_ns: int
    candle_ns: int  # of those that it may be fed
    last_trade_ns: int  # of its own symbol
    sorted_value: float  # scratch, across a trader's programs
    values: Table[float]
    sections: Table[Section]
    steps: Table[Step]
    windows: Table[Window]
    warmths: Table[Warmth]  # one for each window and each bar, whose row of `windows` is unused
    parts: Table[int]
    outputs: Table[int]
    bars: Table[Bar]
    columns: Table[Column]
    crossings: Table[Crossing]
    sources: Table[Source]
    entries: Table[Entry]


@kernel
def run(program: Program, section: int, fired: int) -> None:
    start, stop = program.sections[section]
    if start < stop:
        _run_steps(program, start, stop, fired)


@kernel
def shown(value: float) -> float:
    """As a policy sees it."""
    return np.float64(np.float32(value)) if abs(value) <= _LARGEST else 0.0


@kernel
def is_warm(program: Program, index: int) -> bool:
    return program.now_ns >= program.warmths[index].warm_at_ns


@called_kernel
def count_value(program: Program, index: int) -> None:
    warmth = program.warmths[index]
    for row in range(warmth.first_part, warmth.last_part):
        if not is_warm(program, program.parts[row]):
            return
    warmth.values_due -= 1
    if warmth.values_due == 0:
        warmth.warm_at_ns = program.now_ns + warmth.span_ns


@called_kernel
def _run_steps(program: Program, start: int, stop: int, fired: int) -> None:
    """The common ops are spelt out, so that each is compiled into a loop of its own with no branch on it."""
    while start < stop:
        op, out, _, _, _, alike = program.steps[start]
        first, start = start, start + alike
        if op == Op.PUSH:
            summary = program.windows[out].summary
            if summary == Summary.SUM:
                _push_all(program, Summary.SUM.value, first, start, fired)
            elif summary == Summary.MAX:
                _push_all(program, Summary.MAX.value, first, start, fired)
            elif summary == Summary.MOMENTS:
                _push_all(program, Summary.MOMENTS.value, first, start, fired)
            else:
                _push_all(program, summary, first, start, fired)
        elif op == Op.SUBTRACT:
            _compute(program, Op.SUBTRACT.value, first, start)
        elif op == Op.DIVIDE:
            _compute(program, Op.DIVIDE.value, first, start)
        elif op == Op.LOG:
            _compute(program, Op.LOG.value, first, start)
        elif op == Op.SQRT:
            _compute(program, Op.SQRT.value, first, start)
        elif op == Op.SUM:
            _compute(program, Op.SUM.value, first, start)
        elif op == Op.MAX:
            _compute(program, Op.MAX.value, first, start)
        elif op == Op.MEAN:
            _compute(program, Op.MEAN.value, first, start)
        elif op == Op.COVARIANCE:
            _compute(program, Op.COVARIANCE.value, first, start)
        else:
            _compute(program, op, first, start)


@kernel
def _push_all(program: Program, summary: int, start: int, stop: int, fired: int) -> None:
    values, windows, entries, now_ns = program.values, program.windows, program.entries, program.now_ns
    is_cold = not program.is_warm
    for index in range(start, stop):
        _, out, a, b, c, _ = program.steps[index]
        if c & fired and abs(values[a]) + abs(values[b]) <= _LARGEST:
            push(windows[out], entries, now_ns, summary, values[a], values[b])
            if is_cold and program.warmths[out].warm_at_ns == NEVER_NS:
                count_value(program, out)


@kernel
def _compute(program: Program, op: int, start: int, stop: int) -> None:
    values, windows, entries, now_ns = program.values, program.windows, program.entries, program.now_ns
    for index in range(start, stop):
        _, out, a, b, c, _ = program.steps[index]
        if op == Op.ADD:
            values[out] = values[a] + values[b]
        elif op == Op.SUBTRACT:
            values[out] = values[a] - values[b]
        elif op == Op.MULTIPLY:
            values[out] = values[a] * values[b]
        elif op == Op.DIVIDE:
            values[out] = values[a] / values[b] if values[b] != 0 else _zero(values[a])
        elif op == Op.POWER:
            values[out] = _power(values[a], values[b])
        elif op == Op.LESS:
            values[out] = (values[a] < values[b]) + _zero(values[a] + values[b])
        elif op == Op.EQUAL:
            values[out] = (values[a] == values[b]) + _zero(values[a] + values[b])
        elif op == Op.LARGER:
            values[out] = max(values[a], values[b]) + _zero(values[a] + values[b])
        elif op == Op.ABS:
            values[out] = abs(values[a])
        elif op == Op.LOG:
            values[out] = math.log(values[a]) if values[a] > 0 else _zero(values[a])
        elif op == Op.SQRT:
            values[out] = math.sqrt(values[a]) if values[a] > 0 else _zero(values[a])
        elif op == Op.TANH:
            values[out] = math.tanh(values[a])
        elif op == Op.WHERE:
            values[out] = (values[b] if values[a] != 0 else values[c]) + _zero(values[a])
        elif op == Op.OR_ZERO:
            values[out] = 0.0 if math.isnan(values[a]) else values[a]
        elif Op.COPY.value <= op <= Op.DEMEAN.value:
            values[out] = values[a]
        elif op == Op.SHARE_OF_PERIOD:
            period_ns = round(values[a] * DAY_NS)
            values[out] = now_ns % period_ns / period_ns
        elif op == Op.DEPTH:
            values[out] = _depth(program.sources[a].data, b, c)
        elif op == Op.SUM:
            total = total_of(windows[a], entries, now_ns, Summary.SUM.value)
            values[out] = total.x if total.weight else _zero(total.x)
        elif op == Op.MAX:
            values[out] = total_of(windows[a], entries, now_ns, Summary.MAX.value).x
        elif op == Op.MEAN:
            values[out] = total_of(windows[a], entries, now_ns, Summary.MOMENTS.value).x
        elif op == Op.COVARIANCE:
            total = total_of(windows[a], entries, now_ns, Summary.MOMENTS.value)
            values[out] = total.comoment / total.weight if total.weight else _zero(total.x)
        elif op == Op.EMA:
            values[out] = windows[a].latest
        elif op == Op.LAG:
            expire(windows[a], entries, now_ns)
            values[out] = windows[a].latest
        else:
            values[out] = mean_distance(windows[a], entries, values[b])


@kernel
def _zero(value: float) -> float:
    """Unless the value is unknown."""
    return value - value


@kernel
def _power(base: float, exponent: float) -> float:
    if (base < 0 and exponent != np.floor(exponent)) or (base == 0 and exponent < 0):
        return _zero(exponent)
    return math.pow(base, exponent) + _zero(base + exponent)


@kernel
def _depth(data: MarketData, side: int, levels: int) -> float:
    if not data.has_book:
        return 0.0 if data.book_ts_ns else math.nan
    ladder, size = ladder_of(data.book, side), 0.0
    for place in range(min(levels, ladder.depth)):
        size += level_at(ladder, place).size
    return size / SCALE
