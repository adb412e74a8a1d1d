"""The words of the language. Each public method of `Words` is one, and its annotations say what it takes."""

from typing import Annotated, TypeAlias

from tapewise.replay.candles.prints import plain_column
from tapewise.strategies.engine.formulas import Own
from tapewise.strategies.engine.program import Op
from tapewise.strategies.engine.streams import Input
from tapewise.strategies.engine.windows import Summary
from tapewise.strategies.formulas.graph import (
    Depth,
    Extent,
    Feed,
    FormulaError,
    Graph,
    Node,
    Stream,
    WindowSpec,
)
from tapewise.venue.engine.book import BOOK_DEPTH
from tapewise.venue.messages import BUY, SELL

MAX_LENGTH, MAX_OWN_LENGTH = 1_000_000, 1_000  # every env has a copy of a window over the trader's state

Span: TypeAlias = Annotated[int, "span"]
Period: TypeAlias = Annotated[int, 10_000]
Levels: TypeAlias = Annotated[int, BOOK_DEPTH]


class Words:
    """For one symbol."""

    def __init__(self, graph: Graph, symbol: str) -> None:
        self._graph, self._symbol, self._node = graph, symbol, graph.node

    # Of a trade.

    def price(self) -> Node:
        return self._input(Feed.TRADES, Input.PRICE)

    def qty(self) -> Node:
        return self._input(Feed.TRADES, Input.QTY)

    def side(self) -> Node:
        return self._input(Feed.TRADES, Input.SIDE)

    # Of the market.

    def bid(self) -> Node:
        return self._input(Feed.QUOTES, Input.BID)

    def ask(self) -> Node:
        return self._input(Feed.QUOTES, Input.ASK)

    def mid(self) -> Node:
        return self._node(Op.MULTIPLY, self._node(Op.ADD, self.bid(), self.ask()), 0.5)

    def spread(self) -> Node:
        return self._node(Op.SUBTRACT, self.ask(), self.bid())

    def bid_qty(self) -> Node:
        return self.bid_depth(1)

    def ask_qty(self) -> Node:
        return self.ask_depth(1)

    def bid_depth(self, levels: Levels) -> Node:
        return self._depth(BUY, levels)

    def ask_depth(self, levels: Levels) -> Node:
        return self._depth(SELL, levels)

    def ofi(self) -> Node:
        return self._input(Feed.BOOK, Input.OFI)

    def mark(self) -> Node:
        return self._input(Feed.MARKS, Input.MARK)

    def funding_rate(self) -> Node:
        return self._input(Feed.FUNDING, Input.FUNDING_RATE)

    def time_to_funding(self) -> Node:
        passed = self._node(Op.SHARE_OF_PERIOD, self._input(Feed.FUNDING, Input.FUNDING_DAYS))
        return self._node(Op.SUBTRACT, 1, passed, streams=self._trades())

    def time_of_day(self) -> Node:
        return self._node(Op.SHARE_OF_PERIOD, 1, streams=self._trades())

    # Of the last finished bar.

    def open(self, span: Span) -> Node:
        return self._bar(span, 0)

    def high(self, span: Span) -> Node:
        return self._bar(span, 1)

    def low(self, span: Span) -> Node:
        return self._bar(span, 2)

    def close(self, span: Span) -> Node:
        return self._bar(span, 3)

    def volume(self, span: Span) -> Node:
        return self._bar(span, 4)

    def column(self, name: str) -> Node:
        if not (isinstance(name, str) and plain_column(name)):
            raise FormulaError('write the column\'s name in quotes, as in column("vix")')
        return self._graph.reading(Stream(Feed.COLUMNS, self._symbol), plain_column(name))

    # Across the symbols that are traded.

    def rank(self, x: Node) -> Node:
        return self._across(Op.RANK, x)

    def demean(self, x: Node) -> Node:
        return self._across(Op.DEMEAN, x)

    # Of the trader.

    def position(self) -> Node:
        return self._own(Own.POSITION)

    def unrealized_return(self) -> Node:
        return self._own(Own.UNREALIZED_RETURN)

    def open_orders(self) -> Node:
        return self._own(Own.OPEN_ORDERS)

    def open_buys(self) -> Node:
        return self._own(Own.OPEN_BUYS)

    def open_sells(self) -> Node:
        return self._own(Own.OPEN_SELLS)

    def order_age(self) -> Node:
        return self._own(Own.ORDER_AGE)

    def queue_ahead(self) -> Node:
        return self._own(Own.QUEUE_AHEAD)

    def remaining(self) -> Node:
        return self._own(Own.REMAINING)

    def time_left(self) -> Node:
        return self._own(Own.TIME_LEFT)

    def order_side(self) -> Node:
        return self._own(Own.ORDER_SIDE)

    def pnl(self) -> Node:
        return self._own(Own.PNL)

    def fees(self) -> Node:
        return self._own(Own.FEES)

    def traded(self) -> Node:
        return self._own(Own.TRADED)

    # Over a window.

    def sum(self, x: Node, window: Extent) -> Node:
        return self._node(Op.SUM, self._window(Summary.SUM, window, x))

    def mean(self, x: Node, window: Extent) -> Node:
        return self._node(Op.MEAN, self._window(Summary.MOMENTS, window, x))

    def std(self, x: Node, window: Extent) -> Node:
        return self.sqrt(self._node(Op.COVARIANCE, self._window(Summary.MOMENTS, window, x)))

    def max(self, x: Node, window: Extent) -> Node:
        return self._node(Op.MAX, self._window(Summary.MAX, window, x))

    def min(self, x: Node, window: Extent) -> Node:
        return self._negated(self.max(self._negated(x), window))

    def ema(self, x: Node, window: Extent) -> Node:
        return self._node(Op.EMA, self._window(Summary.EMA, window, x, rate=2 / (window.length + 1)))

    def lag(self, x: Node, window: Extent) -> Node:
        return self._node(Op.LAG, self._window(Summary.VALUES, window, x))

    def change(self, x: Node, window: Extent) -> Node:
        return self._node(Op.SUBTRACT, x, self.lag(x, window))

    def zscore(self, x: Node, window: Extent) -> Node:
        return self._node(Op.DIVIDE, self._node(Op.SUBTRACT, x, self.mean(x, window)), self.std(x, window))

    def corr(self, x: Node, y: Node, window: Extent) -> Node:
        """Over the pairs, so each side is sampled whenever either moves."""
        x, y = self._along_with(x, y), self._along_with(y, x)
        covariance = self._node(Op.COVARIANCE, self._window(Summary.MOMENTS, window, x, y))
        return self._node(
            Op.DIVIDE, covariance, self._node(Op.MULTIPLY, self.std(x, window), self.std(y, window))
        )

    # Indicators. They start as TA-Lib's do, and so give its values.

    def rsi(self, x: Node, n: Period) -> Node:
        move = self.change(x, Extent(1))
        gain, size = self._smoothed(self._node(Op.LARGER, move, 0), n), self._smoothed(self.abs(move), n)
        return self._percent(gain, size)

    def macd(self, x: Node, fast: Period, slow: Period) -> Node:
        if fast >= slow:
            raise FormulaError(
                f"macd's fast period must be below its slow one, and {fast} is not below {slow}"
            )
        later = self._along_with(x, self.lag(x, Extent(slow - fast)))
        return self._node(Op.SUBTRACT, self.ema(later, Extent(fast)), self.ema(x, Extent(slow)))

    def atr(self, span: Span, n: Period) -> Node:
        before = self.lag(self.close(span), Extent(1))
        lowest = self._smaller(self.low(span), before)
        return self._smoothed(
            self._node(Op.SUBTRACT, self._node(Op.LARGER, self.high(span), before), lowest), n
        )

    def adx(self, span: Span, n: Period) -> Node:
        rise, fall = (
            self.change(self.high(span), Extent(1)),
            self._negated(self.change(self.low(span), Extent(1))),
        )

        def movement(own: Node, other: Node) -> Node:
            counted = self._node(Op.WHERE, self._node(Op.LESS, other, own), self._node(Op.LARGER, own, 0), 0)
            return self._smoothed(self._node(Op.OR_ZERO, counted), n)

        up, down = movement(rise, fall), movement(fall, rise)
        index = self._percent(self.abs(self._node(Op.SUBTRACT, up, down)), self._node(Op.ADD, up, down))
        return self._smoothed(self._along_with(index, self.lag(self.close(span), Extent(n))), n)

    def cci(self, span: Span, n: Period) -> Node:
        total = self._node(Op.ADD, self._node(Op.ADD, self.high(span), self.low(span)), self.close(span))
        mean = self.mean(total, Extent(n))
        distance = self._node(Op.MEAN_DISTANCE, self._window(Summary.VALUES, Extent(n), total), mean)
        return self._node(
            Op.DIVIDE, self._node(Op.SUBTRACT, total, mean), self._node(Op.MULTIPLY, distance, 0.015)
        )

    def vwap(self, window: Extent) -> Node:
        value, qty = (
            self.sum(self._node(Op.MULTIPLY, self.price(), self.qty()), window),
            self.sum(self.qty(), window),
        )
        return self.where(qty, self._node(Op.DIVIDE, value, qty), self.price())

    # Plain.

    def abs(self, x: Node) -> Node:
        return self._node(Op.ABS, x)

    def log(self, x: Node) -> Node:
        return self._node(Op.LOG, x)

    def sqrt(self, x: Node) -> Node:
        return self._node(Op.SQRT, x)

    def tanh(self, x: Node) -> Node:
        return self._node(Op.TANH, x)

    def sign(self, x: Node) -> Node:
        return self._node(Op.DIVIDE, x, self.abs(x))

    def clip(self, x: Node, lowest: Node, highest: Node) -> Node:
        return self._smaller(self._node(Op.LARGER, x, lowest), highest)

    def where(self, condition: Node, then: Node, otherwise: Node) -> Node:
        return self._node(Op.WHERE, condition, then, otherwise)

    def _input(self, feed: Feed, place: Input) -> Node:
        return self._graph.reading(Stream(feed, self._symbol), place)

    def _bar(self, span_ns: int, place: int) -> Node:
        return self._graph.reading(Stream(Feed.BARS, self._symbol, span_ns), place)

    def _depth(self, side: int, levels: int) -> Node:
        streams = frozenset([Stream(Feed.BOOK, self._symbol)])
        return self._node(Op.DEPTH, detail=Depth(self._symbol, side, levels), streams=streams)

    def _own(self, place: Own) -> Node:
        if self._symbol:
            raise FormulaError(f"{place.name.lower()} is the trader's own, so it cannot stand inside of()")
        return self._graph.reading(Stream(Feed.DECISIONS), place)

    def _across(self, op: Op, x: Node) -> Node:
        """It has a value at each decision, so what is made of it is computed with the trader's own state."""
        if self._symbol or x.is_own:
            raise FormulaError(
                f"{op.name.lower()}() compares the markets of the traded symbols, so it takes nothing of the "
                "trader's own, nor another rank() or demean(), and cannot stand inside of()"
            )
        return self._node(Op.COPY, self._node(op, x), streams=frozenset([Stream(Feed.DECISIONS)]))

    def _trades(self) -> frozenset[Stream]:
        return frozenset([Stream(Feed.TRADES, self._symbol)])

    def _window(
        self, summary: Summary, extent: Extent, x: Node, y: Node | None = None, rate: float = 0.0
    ) -> Node:
        """A constant has a value at each trade, so that `sum(1, "5s")` counts them."""
        if x.is_own and extent.length > MAX_OWN_LENGTH:
            raise FormulaError(
                f"a window over the trader's own state holds at most {MAX_OWN_LENGTH:,} values"
            )
        streams = frozenset() if x.streams else self._trades()
        return self._node(Op.PUSH, x, y or x, detail=WindowSpec(summary, extent, rate), streams=streams)

    def _smoothed(self, x: Node, n: int) -> Node:
        """Wilder's average."""
        return self._node(Op.EMA, self._window(Summary.EMA, Extent(n), x, rate=1 / n))

    def _along_with(self, x: Node, other: Node) -> Node:
        """It is x, but has no value until the other has one, and has a new one whenever the other does."""
        return self.where(other, x, x)

    def _negated(self, x: Node) -> Node:
        return self._node(Op.SUBTRACT, 0, x)

    def _smaller(self, x: Node, y: Node) -> Node:
        return self._node(Op.WHERE, self._node(Op.LESS, x, y), x, y)

    def _percent(self, part: Node, whole: Node) -> Node:
        return self._node(Op.MULTIPLY, self._node(Op.DIVIDE, part, whole), 100)
