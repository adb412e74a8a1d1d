"""A symbol's past, from its exchange: the latest trades, and candles for the time before them."""

import asyncio
import math
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping
from contextlib import aclosing
from typing import NamedTuple

import structlog

from tapewise.service.adapters.base.candles import Candle
from tapewise.service.adapters.base.intake import Channel, Print
from tapewise.service.adapters.base.reader import Reader
from tapewise.venue.events import Events
from tapewise.venue.units import MINUTE_NS, SECOND_NS

_MAX_PAGES, _MAX_TRADE_PAGES = 60, 50
_LAG_WAITS_S = 0.0, 0.2, 0.5  # an exchange's list can be behind its stream
_log = structlog.get_logger()


class Past(NamedTuple):
    candles: Events  # each as four trades with id 0: open, high, low and close
    trades: Events


async def fetch_past(
    reader: Reader,
    channel: Channel,
    trades_ns: int,
    bars_ns: Mapping[int, int],
    last_trade: tuple[int, int] | None,
) -> Past:
    # No candle is finer than a minute, so bars of any other span are built from trades alone.
    trades_ns = max([trades_ns, *(back_ns + span for span, back_ns in bars_ns.items() if span % MINUTE_NS)])
    bars_ns = {span: back_ns for span, back_ns in bars_ns.items() if not span % MINUTE_NS}
    search = _Search(reader, channel)
    trades, later = await search.trades(trades_ns, bool(bars_ns), last_trade)
    end_ns = trades[-1].ts_ns if trades else last_trade[1] if last_trade else None
    if end_ns is None and bars_ns:
        end_ns = await search.latest_minute()
    candles: list[Candle] = []
    if end_ns is not None and bars_ns:
        starts = {span: max(_floor(end_ns - back_ns, span), 0) for span, back_ns in bars_ns.items()}
        first_ns = trades[0].ts_ns if trades else end_ns
        if not trades or first_ns >= min(starts.values()):
            candles = await search.candles(starts, _floor(first_ns, MINUTE_NS))
            if candles and candles[-1].start_ns == _floor(first_ns, MINUTE_NS):
                candles[-1] = _before(candles[-1], trades, later)
    had_ns = end_ns - candles[0].start_ns if candles and end_ns else None
    if lacking := _lacking(trades, trades_ns, had_ns, max(bars_ns.values(), default=0)):
        _log.warning(f"the exchange gave too little history: {lacking}", symbol=channel.symbol)
    prints = (trade for candle in candles if candle.volume > 0 for trade in _as_trades(candle))
    return Past(channel.trade_rows(prints), channel.trade_rows(trades))


class _Search:
    """Goes back from the end, so that whatever stops it leaves the newest part, with no hole."""

    def __init__(self, reader: Reader, channel: Channel) -> None:
        self._reader, self._channel = reader, channel
        self._pages = 0

    async def trades(
        self, back_ns: int, whole_minute: bool, last: tuple[int, int] | None
    ) -> tuple[list[Print], list[Print]]:
        """Those up to the last, and any that were seen after it."""
        for wait_s in _LAG_WAITS_S:
            await asyncio.sleep(wait_s)
            if (found := await self._try_trades(back_ns, whole_minute, last)) is not None:
                return found
        return [], []

    async def latest_minute(self) -> int | None:
        self._pages += 1
        latest = await self._reader.fetch_candles(self._channel, MINUTE_NS, None, 1)
        return latest[-1].start_ns if latest else None

    async def candles(self, starts: Mapping[int, int], minute_ns: int) -> list[Candle]:
        """From where each span's bars start, up to that minute, which is a candle of its own."""
        widths = set(self._reader.candle_intervals)
        candles: list[Candle] = []
        # That minute goes first and alone: if it is still forming, each moment adds trades that we lack.
        plan: tuple[int, int] | None = MINUTE_NS, minute_ns
        until_ns = minute_ns + MINUTE_NS
        while plan and (page := await self._candles_between(*plan, until_ns)) is not None:
            width_ns, first_ns = plan
            if any(candle.start_ns % width_ns for candle in page):  # the exchange's day is not UTC's
                if width_ns == MINUTE_NS:
                    break
                widths.remove(width_ns)
            else:
                candles[:0], until_ns = page, first_ns
            plan = _page_before(until_ns, starts, widths, self._reader.candles_per_page)
        return candles

    async def _try_trades(
        self, back_ns: int, whole_minute: bool, last: tuple[int, int] | None
    ) -> tuple[list[Print], list[Print]] | None:
        """None if the list does not have the last trade yet."""
        trades: list[Print] = []
        later: list[Print] = []
        async with aclosing(self._reader.past_trades(self._channel, last[0] if last else None)) as pages:
            async for listed in pages:
                self._pages += 1
                page = [trade for trade in listed if trade.price]
                if page and last and not trades:
                    if (count := _count_until(page, last, bool(later))) is None:
                        return None
                    page, later = page[:count], page[count:] + later
                trades[:0] = page
                if self._pages >= _MAX_TRADE_PAGES or _reaches(trades, back_ns, whole_minute):
                    break
        return trades, later

    async def _candles_between(self, width_ns: int, first_ns: int, until_ns: int) -> list[Candle] | None:
        """An exchange may give fewer at a time than was asked."""
        candles: list[Candle] = []
        while first_ns < until_ns:
            if self._pages >= _MAX_PAGES:
                return None
            self._pages += 1
            count = -(-(until_ns - first_ns) // width_ns)
            if (page := await self._reader.fetch_candles(self._channel, width_ns, first_ns, count)) is None:
                return None
            if not (page := [candle for candle in page if first_ns <= candle.start_ns < until_ns]):
                break
            candles += page
            first_ns = page[-1].start_ns + width_ns
        return candles


def _count_until(page: list[Print], last: tuple[int, int], has_later: bool) -> int | None:
    """How many of them are no later than that trade. None if they end before it."""
    for count in range(len(page), 0, -1):
        if page[count - 1][:2] == last:
            return count
    if has_later or page[-1].ts_ns > last[1]:
        return bisect_right(page, last[1], key=lambda trade: trade.ts_ns)
    return None


def _reaches(trades: list[Print], back_ns: int, whole_minute: bool) -> bool:
    """Only an earlier trade shows that none of a millisecond is missing."""
    if not trades:
        return False
    end_ns = trades[-1].ts_ns
    return trades[0].ts_ns < min(end_ns - back_ns, _floor(end_ns, MINUTE_NS) if whole_minute else end_ns)


def _page_before(
    until_ns: int, starts: Mapping[int, int], widths: Collection[int], most: int
) -> tuple[int, int] | None:
    """The width and the start of the next candles to ask for. None of them straddles a bar that is needed."""
    needed = {span: start_ns for span, start_ns in starts.items() if start_ns < until_ns}
    if not needed:
        return None
    fitting = sorted((width for width in widths if math.gcd(*needed) % width == 0), reverse=True)
    width_ns = next(width for width in fitting if until_ns % width == 0)
    reach_ns = until_ns - most * width_ns
    # Best is to finish with the span that starts last, and next best to get to where wider candles fit.
    stops = [max(needed.values()), *(_floor(until_ns, width) for width in fitting if width > width_ns)]
    return width_ns, next((stop for stop in stops if stop >= reach_ns), reach_ns)


def _before(minute: Candle, trades: list[Print], later: list[Print]) -> Candle:
    """What that minute had before the first trade. With the trades, it adds up to the exchange's candle."""
    end_ns = minute.start_ns + MINUTE_NS
    listed = sum(trade.qty for trade in trades + later if minute.start_ns <= trade.ts_ns < end_ns)
    return minute._replace(close=trades[0].price if trades else minute.close, volume=minute.volume - listed)


def _lacking(trades: list[Print], trades_ns: int, candles_ns: int | None, bars_ns: int) -> str:
    had_ns = trades[-1].ts_ns - trades[0].ts_ns if trades else 0
    kinds = ("trades", had_ns, trades_ns), ("bars", had_ns if candles_ns is None else candles_ns, bars_ns)
    parts = [
        f"{name} for {had // SECOND_NS:,} s of {-(-needed // SECOND_NS):,} s"
        for name, had, needed in kinds
        if had < needed
    ]
    return ", ".join(parts if trades or trades_ns else ["no trades", *parts])


def _as_trades(candle: Candle) -> Iterator[Print]:
    quarter, rest = divmod(candle.volume, 4)
    for place, price in enumerate(candle[1:5]):
        yield Print(0, candle.start_ns, price, quarter + (place < rest), 0)


def _floor(ts_ns: int, span_ns: int) -> int:
    return ts_ns - ts_ns % span_ns
