"""From market events to the values that formulas start from, and the steps that each event prompts."""

import math
from enum import IntEnum

import numpy as np

from tapewise.strategies.engine.program import ALWAYS, Bar, Program, Source, count_value, is_warm, run
from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.book import level_at
from tapewise.venue.engine.exchange import MARK_PATIENCE_NS
from tapewise.venue.engine.market_data import MarketData, see_book_row, see_trade, touch
from tapewise.venue.events import Kind
from tapewise.venue.messages import BUY, SELL, Event, side_of
from tapewise.venue.units import DAY_NS, MINUTE_NS, NEVER_NS, SCALE


class Input(IntEnum):
    """A source's values, from its `place` on."""

    PRICE = 0
    QTY = 1
    SIDE = 2
    BID = 3
    ASK = 4
    OFI = 5
    MARK = 6
    FUNDING_RATE = 7
    FUNDING_DAYS = 8


class Occasion(IntEnum):
    """Each source has a section for each, after the two below."""

    TRADE = 0
    TRADE_AND_QUOTE = 1  # with no book, a trade also moves the bid and the ask
    BOOK = 2
    MARK = 3
    FUNDING = 4
    COLUMNS = 5


READ, BARS, FIRST_OF_SOURCES = 0, 1, 2
OCCASIONS = len(Occasion)
_SILENT_DECISIONS, _LEAST_SILENCE_NS = 5, DAY_NS // 24


@called_kernel
def feed(program: Program, event: Event) -> None:
    """A trade with `more` set is a print from a candle, which only bars of whole candles take."""
    for index in range(len(program.sources)):
        source = program.sources[index]
        if source.symbol_id != event.symbol_id or not _takes(source, event):
            continue
        _move_clock(program, event.ts_ns)
        if event.kind == Kind.TRADE:
            _add_to_bars(program, index, event)
            if index == 0:
                program.last_trade_ns = program.now_ns
            if not event.more:
                _see_trade(program, index, event)
        elif event.kind == Kind.MARK and event.more:
            _see_column(program, index, event)
        elif event.kind == Kind.MARK:
            source.marked_until_ns = program.now_ns + MARK_PATIENCE_NS
            _see_mark(program, index, event.price)
        else:
            see_book_row(source.data, event)
            if not event.more:
                _see_book(program, index)


@called_kernel
def read(program: Program, now_ns: int) -> bool:
    """Bring the outputs up to date. Return whether it is warm, which it then stays."""
    _move_clock(program, now_ns)
    run(program, READ, 0)
    if program.is_warm:
        return True
    if program.awaits_past:
        return False
    for index in range(program.awaited_warmths):
        if not is_warm(program, index):
            return False
    for index in range(program.awaited_outputs):
        if math.isnan(program.values[program.outputs[index]]):
            return False
    program.is_warm = True
    return True


@kernel
def _takes(source: Source, event: Event) -> bool:
    """What no formula reads must not move the clock, or trades that are refilled after it would seem late."""
    if event.kind == Kind.MARK:
        return source.has_marks or event.more > 0
    return event.kind == Kind.TRADE or source.has_quotes


@kernel
def opens_bar(event: Event, span_ns: int) -> bool:
    """Any trade does, but for the empty one with which a candle ends."""
    return event.qty > 0 or event.more > 0 or event.ts_ns % span_ns > 0


@kernel
def has_ended(last_trade_ns: int, newest_ns: int, interval_ns: int) -> bool:
    """A symbol that has long been silent, while others traded."""
    return newest_ns - last_trade_ns > max(_SILENT_DECISIONS * interval_ns, _LEAST_SILENCE_NS)


@kernel
def _see_column(program: Program, index: int, event: Event) -> None:
    """As `replay/candles/prints.py` packs it."""
    for row in range(len(program.columns)):
        source, key, place = program.columns[row]
        if source == index and key == event.price:
            bits = np.int64(event.qty & (2**62 - 1)) << 1
            program.values[place] = np.int64(bits).view(np.float64) * (1 - 2 * (event.qty >> 62))
    if event.side:
        _run_for(program, index, Occasion.COLUMNS.value)


@kernel
def _run_for(program: Program, index: int, occasion: int) -> None:
    run(program, FIRST_OF_SOURCES + OCCASIONS * index + occasion, ALWAYS)


@kernel
def _see_trade(program: Program, index: int, event: Event) -> None:
    source, values = program.sources[index], program.values
    data, at, occasion = source.data, source.place, Occasion.TRADE.value
    values[at + Input.PRICE.value], values[at + Input.QTY.value] = event.price / SCALE, event.qty / SCALE
    values[at + Input.SIDE.value] = side_of(event)
    if source.has_quotes and not source.awaits_book:
        if data.tick == 0 or event.price % data.tick:  # learnt, so that no setting can make it differ
            data.tick = _common_divisor(data.tick, event.price)
        see_trade(data, event)
        if not data.has_book:
            _quote(program, source, data)
            occasion = Occasion.TRADE_AND_QUOTE.value
    _run_for(program, index, occasion)
    if source.has_marks and program.now_ns >= source.marked_until_ns:
        _see_mark(program, index, event.price)


@kernel
def _see_mark(program: Program, index: int, price: int) -> None:
    program.values[program.sources[index].place + Input.MARK.value] = price / SCALE
    _run_for(program, index, Occasion.MARK.value)


@kernel
def _see_book(program: Program, index: int) -> None:
    source = program.sources[index]
    book = source.data.book
    if book.bids.depth == 0 or book.asks.depth == 0:
        source.bid = 0
        return
    (bid, bid_qty), (ask_rank, ask_qty) = level_at(book.bids, 0), level_at(book.asks, 0)
    ask, flow = -ask_rank, 0
    if source.bid:  # Cont, Kukanov and Stoikov's imbalance, between two updates
        flow += (bid >= source.bid) * bid_qty - (bid <= source.bid) * source.bid_qty
        flow -= (ask <= source.ask) * ask_qty - (ask >= source.ask) * source.ask_qty
    source.bid, source.ask, source.bid_qty, source.ask_qty = bid, ask, bid_qty, ask_qty
    program.values[source.place + Input.OFI.value] = flow / SCALE
    source.awaits_book = False
    _quote(program, source, source.data)
    _run_for(program, index, Occasion.BOOK.value)


@kernel
def _quote(program: Program, source: Source, data: MarketData) -> None:
    program.values[source.place + Input.BID.value] = touch(data, SELL) / SCALE
    program.values[source.place + Input.ASK.value] = touch(data, BUY) / SCALE


@kernel
def _add_to_bars(program: Program, index: int, event: Event) -> None:
    for row in range(len(program.bars)):
        bar = program.bars[row]
        if bar.source != index or (event.more and bar.span_ns % program.candle_ns):
            continue
        if bar.ends_ns == NEVER_NS:
            if not opens_bar(event, program.candle_ns):
                continue
            bar.ends_ns = (program.now_ns // bar.span_ns + 1) * bar.span_ns
            bar.open = bar.high = bar.low = event.price
            bar.volume, program.due_ns = 0.0, min(program.due_ns, bar.ends_ns)
        bar.high, bar.low, bar.close = max(bar.high, event.price), min(bar.low, event.price), event.price
        bar.volume += event.qty


@kernel
def _move_clock(program: Program, ts_ns: int) -> None:
    while program.due_ns <= ts_ns:
        _meet_due_time(program)
    program.now_ns = max(program.now_ns, ts_ns)


@called_kernel
def _meet_due_time(program: Program) -> None:
    """At its own time, so it does not matter which event has brought the clock past it."""
    program.now_ns, due_ns, fired = max(program.now_ns, program.due_ns), NEVER_NS, 0
    for row in range(len(program.bars)):
        bar = program.bars[row]
        if bar.ends_ns <= program.now_ns:
            _finish(program, bar)
            fired |= 1 << row
        due_ns = min(due_ns, bar.ends_ns)
    if fired:
        run(program, BARS, fired)
    for index in range(len(program.sources)):
        source = program.sources[index]
        if source.settlements[source.next_settlement].ts_ns <= program.now_ns:
            _settle(program, index)
        due_ns = min(due_ns, source.settlements[source.next_settlement].ts_ns)
    program.due_ns = due_ns


@kernel
def _finish(program: Program, bar: Bar) -> None:
    values, at = program.values, bar.place
    values[at], values[at + 1], values[at + 2] = bar.open / SCALE, bar.high / SCALE, bar.low / SCALE
    values[at + 3], values[at + 4] = bar.close / SCALE, bar.volume / SCALE
    bar.ends_ns = NEVER_NS
    if program.warmths[bar.warmth].values_due:
        count_value(program, bar.warmth)


@kernel
def _settle(program: Program, index: int) -> None:
    """The interval is the longest that the venue's own and the last two settlements all fit."""
    source = program.sources[index]
    ts_ns, rate = source.settlements[source.next_settlement]
    minute_ns = (ts_ns + MINUTE_NS // 2) // MINUTE_NS * MINUTE_NS  # they are stamped a little off
    interval_ns = _common_divisor(program.funding_interval_ns, _common_divisor(source.settled_ns, minute_ns))
    source.settled_ns, source.next_settlement = minute_ns, source.next_settlement + 1
    program.values[source.place + Input.FUNDING_RATE.value] = rate
    program.values[source.place + Input.FUNDING_DAYS.value] = interval_ns / DAY_NS
    _run_for(program, index, Occasion.FUNDING.value)


@kernel
def _common_divisor(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return a
