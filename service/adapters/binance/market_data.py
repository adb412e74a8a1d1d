"""Binance USD-M's market streams."""

import asyncio
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

import ccxt

from tapewise.service.adapters.base.candles import intervals_named
from tapewise.service.adapters.base.intake import Channel, Print, checked_print
from tapewise.service.adapters.base.reader import StreamBroken, TappingReader
from tapewise.service.adapters.base.sequencer import NumberedSequencer

_MAX_EARLY_UPDATES = 10_000
_PAGE_ROWS = 1_000
_TOO_OLD = "-4166"  # the list reaches back two days
_ON_THE_MARKET = "MARKET", "RPI"  # the latter is a retail order's trade with a quote that the book hides


class BinanceReader(TappingReader):
    sequencer_type = NumberedSequencer
    trades_weight, candles_weight = 20, 5
    _snapshot_weight, _raw_trades_weight = 20, 5
    _endpoints = "fapiPublicGet"  # how ccxt's names for them begin
    candle_intervals = intervals_named(
        ["1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d"]
    )

    async def _subscribe(self) -> None:
        self._versions: dict[str, int] = {}  # of the books that are in sync
        self._early: dict[str, list[dict[str, Any]]] = {market_id: [] for market_id in self.channels}
        await super()._subscribe()
        if "book" in self.streams:
            await asyncio.gather(*map(self._load_book, self.channels.values()))

    async def _watch(self, stream: str) -> None:
        if stream == "trades":
            name = "trade" if self.prints == "raw" else "aggTrade"
            await self.client.watch_trades_for_symbols(self.symbols, params={"name": name})
        elif stream == "book":
            await self.client.watch_order_book_for_symbols(self.symbols)
        else:
            await self.client.watch_mark_prices(self.symbols)

    def _take(self, message: dict[str, Any]) -> bool:
        match message.get("e"):
            case "aggTrade" | "trade":
                self.sequencers[message["s"]].offer(_trade(message))
            case "depthUpdate":
                self._on_depth(self.channels[message["s"]], message)
            case "markPriceUpdate":
                channel = self.channels[message["s"]]
                channel.hear("mark")
                channel.add_mark(message["E"], message["p"])
                if message["T"]:
                    channel.expect_funding(message["T"], message["r"], message["E"])
            case None if "result" in message:
                self._acknowledgements.release()
            case _:
                return False
        return True

    def _on_depth(self, channel: Channel, update: dict[str, Any]) -> None:
        channel.hear("book")
        version = self._versions.get(channel.market_id)
        if version is None:
            early = self._early[channel.market_id]
            early.append(update)
            del early[:-_MAX_EARLY_UPDATES]
        elif update["u"] <= version:
            pass
        elif self._follows(update, version):
            channel.add_book(self._time_of(channel, update), int(update["u"]), update["b"], update["a"])
            self._versions[channel.market_id] = update["u"]
        else:
            self.counts["book_gaps"] += 1
            channel.lose_book()
            del self._versions[channel.market_id]
            self._early[channel.market_id] = [update]
            self.spawn(self._load_book(channel, pause_s=1.0))

    def _follows(self, update: dict[str, Any], version: int) -> bool:
        return bool(update["pu"] == version or update["U"] <= version)  # the first may straddle the snapshot

    def _time_of(self, channel: Channel, book: dict[str, Any]) -> Any:
        return book["T"]

    async def _get(self, endpoint: str, query: dict[str, Any]) -> Any:
        return await getattr(self.client, self._endpoints + endpoint)(query)

    async def _load_book(self, channel: Channel, pause_s: float = 0.0) -> None:
        async def load() -> int:
            book = await self._get("Depth", {"symbol": channel.market_id, "limit": 1_000})
            version = int(book["lastUpdateId"])
            channel.add_book(
                self._time_of(channel, book), version, book["bids"], book["asks"], is_snapshot=True
            )
            return version

        # A snapshot is dear, so gap after gap must not ask for one after another.
        await asyncio.sleep(pause_s)
        version = await self.ask(load, self._snapshot_weight)
        if version is None:
            raise StreamBroken(f"no snapshot of the book of {channel.symbol}")
        self._versions[channel.market_id] = version
        early, self._early[channel.market_id] = self._early[channel.market_id], []
        for update in early:
            self._tap(None, update)

    async def fetch_market_time_ms(self) -> int:
        return int((await self.client.fapiPublicGetPremiumIndex({"symbol": min(self.channels)}))["time"])

    async def past_trades(self, channel: Channel, last_id: int | None) -> AsyncGenerator[list[Print], None]:
        if self.prints == "raw":  # older ones than the latest page take a key
            if latest := await self.ask(partial(self._fetch_raw_trades, channel), self._raw_trades_weight):
                yield latest
            return
        count, is_near_oldest = _PAGE_ROWS, False
        while count and (last_id is None or last_id > 0):
            page = await self.ask(partial(self._fetch_until, channel, last_id, count), self.trades_weight)
            if isinstance(page, str):
                is_near_oldest = True
                yield []
            elif page:
                last_id = page[0].trade_id - 1
                yield page
            else:
                return
            if is_near_oldest:  # a page that starts too early is refused whole, so halving finds the oldest
                count = (1 << (count - 1).bit_length()) // 2

    async def _fetch_until(self, channel: Channel, last_id: int | None, count: int) -> list[Print] | str:
        """A refusal for age is returned as its code, since trying again would not help."""
        if last_id is None:
            return await self._list_trades(channel, limit=count)
        try:
            page = await self._list_trades(channel, fromId=max(last_id - count + 1, 0), limit=count)
        except ccxt.BaseError as error:
            if _TOO_OLD in str(error):
                return _TOO_OLD
            raise
        return [trade for trade in page if trade.trade_id <= last_id]

    async def _fetch_raw_trades(self, channel: Channel) -> list[Print]:
        rows = await self._get("Trades", {"symbol": channel.market_id, "limit": _PAGE_ROWS})
        return [
            checked_print(int(row["id"]), row["time"], row["price"], row["qty"], row["isBuyerMaker"] is True)
            for row in rows
        ]

    async def _fetch_candles(self, channel: Channel, width_ns: int, first_ms: int | None, count: int) -> Any:
        query = {"symbol": channel.market_id, "interval": self.candle_intervals[width_ns], "limit": count}
        if first_ms is not None:
            query["startTime"] = first_ms
        return await self._get("Klines", query)

    async def _fetch_patiently(self, channel: Channel, first_id: int | None) -> list[Print] | None:
        """The ids of raw prints are another series than the list's."""
        return None if self.prints == "raw" else await super()._fetch_patiently(channel, first_id)

    async def _fetch_trades(self, channel: Channel, first_id: int | None) -> list[Print]:
        query = {"limit": 1} if first_id is None else {"fromId": first_id, "limit": _PAGE_ROWS}
        return await self._list_trades(channel, **query)

    async def _list_trades(self, channel: Channel, **query: int) -> list[Print]:
        rows = await self._get("AggTrades", {"symbol": channel.market_id} | query)
        if not isinstance(rows, list):
            raise ValueError("the reply is empty")
        return [_trade(row) for row in rows]


def _trade(row: dict[str, Any]) -> Print:
    """The raw stream also carries the insurance fund's prints, which are off the market."""
    price = row.get("p") if row.get("X", "MARKET") in _ON_THE_MARKET else 0
    trade_id = int(row["t"] if "t" in row else row["a"])
    return checked_print(trade_id, row.get("T"), price, row.get("q"), row.get("m") is True)
