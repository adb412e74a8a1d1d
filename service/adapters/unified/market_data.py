"""Any other exchange, through ccxt's unified API."""

import asyncio
from functools import partial
from itertools import takewhile
from typing import Any

from tapewise.service.adapters.base.candles import intervals_named
from tapewise.service.adapters.base.intake import Channel, Print, checked_print
from tapewise.service.adapters.base.reader import Reader
from tapewise.service.adapters.base.sequencer import NamedSequencer, id_number

_CACHED_TRADES = 100_000  # ccxt silently drops what a burst brings beyond this
_BOOK_DEPTH = 50
_FUNDING_POLL_S = 60.0
_CANDLES_PER_PAGE = 100  # where ccxt does not know


class UnifiedReader(Reader):
    sequencer_type = NamedSequencer

    def _attach(self) -> None:
        client = self.client
        if client.has.get("fetchOHLCV"):
            self.candle_intervals = intervals_named(client.timeframes or ())
        market = client.market(self.symbols[0])
        features = (client.features or {}).get(market["type"]) or {}
        features = features if market["spot"] else features.get("linear") or {}
        stated = (features.get("fetchOHLCV") or {}).get("limit")
        self.candles_per_page = min(stated or _CANDLES_PER_PAGE, self.candles_per_page)

    async def _subscribe(self) -> None:
        client = self.client
        client.options["tradesLimit"] = _CACHED_TRADES
        self._unproven = set(self.channels)  # no acknowledgement shows, so the first trade has to
        self._books: dict[str, list[dict[float, float]]] = {}
        self._watch_for_redials()
        if not client.has.get("watchMarkPrice") and "mark" in self.streams:
            self.streams.remove("mark")
        for channel in self.channels.values():
            for stream, watch, on_result in (
                ("trades", client.watch_trades, self._on_trades),
                ("book", client.watch_order_book, self._on_book),
                ("mark", client.watch_mark_price, self._on_mark),
            ):
                if stream in self.streams:
                    self.keep_watching(partial(watch, channel.symbol), partial(on_result, channel))
            if client.market(channel.symbol)["swap"] and client.has.get("fetchFundingRate"):
                self.spawn(self._poll_funding(channel))

    def sweep(self) -> None:
        """ccxt keeps back a trade that came between two calls until another follows."""
        for market_id, sequencer in self.sequencers.items():
            if isinstance(sequencer, NamedSequencer) and sequencer.held is None:
                channel = self.channels[market_id]
                latest_first = reversed((self.client.trades or {}).get(channel.symbol) or ())
                trades = (_trade(channel, trade) for trade in latest_first)
                for trade in reversed(list(takewhile(sequencer.is_new, trades))):
                    sequencer.offer(trade)

    def _watch_for_redials(self) -> None:
        """When a socket drops between two calls, ccxt dials again and says nothing."""
        dialled: set[str] = set()

        def on_dialled(url: str) -> None:
            if url in dialled:
                self.break_off("the socket dropped")
            dialled.add(url)

        self.client.on_dialled = on_dialled

    def _on_trades(self, channel: Channel, trades: list[dict[str, Any]]) -> None:
        sequencer = self.sequencers[channel.market_id]
        if len(trades) >= _CACHED_TRADES:
            channel.report_gap(sequencer.last_ns, _trade(channel, trades[0]).ts_ns, None)
        for trade in trades:
            sequencer.offer(_trade(channel, trade))
        if channel.market_id in self._unproven:
            self._unproven.remove(channel.market_id)
            self.spawn(sequencer.refill())

    def _on_book(self, channel: Channel, book: dict[str, Any]) -> None:
        channel.hear("book")
        sides = [{level[0]: level[1] for level in book[side][:_BOOK_DEPTH]} for side in ("bids", "asks")]
        before = self._books.get(channel.market_id)
        bids, asks = (
            [(price, new.get(price, 0)) for price in old | new if old.get(price) != new.get(price)]
            for old, new in zip(before or ({}, {}), sides, strict=True)
        )
        channel.add_book(self._time_of(book), 0, bids, asks, is_snapshot=before is None)
        self._books[channel.market_id] = sides

    def _on_mark(self, channel: Channel, ticker: dict[str, Any]) -> None:
        channel.hear("mark")
        channel.add_mark(self._time_of(ticker), ticker.get("markPrice") or 0)

    async def _poll_funding(self, channel: Channel) -> None:
        while True:
            funding = await self.ask(partial(self.client.fetch_funding_rate, channel.symbol)) or {}
            if funding.get("fundingTimestamp") and funding.get("fundingRate") is not None:
                channel.expect_funding(
                    funding["fundingTimestamp"], funding["fundingRate"], self._time_of(funding)
                )
            await asyncio.sleep(_FUNDING_POLL_S)

    async def _fetch_trades(self, channel: Channel, first_id: int | None) -> list[Print] | None:
        if not self.client.has.get("fetchTrades"):
            return None
        return [_trade(channel, trade) for trade in await self.client.fetch_trades(channel.symbol)]

    async def _fetch_candles(self, channel: Channel, width_ns: int, first_ms: int | None, count: int) -> Any:
        return await self.client.fetch_ohlcv(channel.symbol, self.candle_intervals[width_ns], first_ms, count)

    def _time_of(self, update: dict[str, Any]) -> Any:
        return update.get("timestamp") or self.client.milliseconds()


def _trade(channel: Channel, trade: dict[str, Any]) -> Print:
    price = trade["price"] if trade["side"] in ("buy", "sell") else 0
    qty = (trade["amount"] or 0) * channel.contract_size
    return checked_print(id_number(trade["id"]), trade["timestamp"], price, qty, trade["side"] == "sell")
