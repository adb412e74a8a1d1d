"""Bybit's linear market streams."""

from typing import Any

from tapewise.service.adapters.base.intake import Channel, Print, checked_print
from tapewise.service.adapters.base.reader import TappingReader
from tapewise.service.adapters.base.sequencer import NamedSequencer, id_number
from tapewise.venue.units import DAY_NS, MINUTE_NS, MS_NS

_INTERVALS = {n * MINUTE_NS: str(n) for n in (1, 3, 5, 15, 30, 60, 120, 240, 360, 720)} | {DAY_NS: "D"}


class BybitReader(TappingReader):
    sequencer_type = NamedSequencer
    candle_intervals = _INTERVALS

    async def _subscribe(self) -> None:
        self._versions: dict[str, int] = {}
        self._tickers: dict[str, dict[str, Any]] = {market_id: {} for market_id in self.channels}
        await super()._subscribe()

    async def _watch(self, stream: str) -> None:
        if stream == "trades":
            await self.client.watch_trades_for_symbols(self.symbols)
        elif stream == "book":
            await self.client.watch_order_book_for_symbols(self.symbols)
        else:
            await self.client.watch_tickers(self.symbols)

    def _take(self, message: dict[str, Any]) -> bool:
        topic = message.get("topic", "").split(".")
        stream, market_id = topic[0], topic[-1]
        if stream == "publicTrade":
            sequencer = self.sequencers[market_id]
            for row in message["data"]:
                sequencer.offer(_trade(row["i"], row["T"], row["p"], row["v"], row["S"], row.get("BT")))
        elif stream == "orderbook":
            self._on_book(self.channels[market_id], message)
        elif stream == "tickers":
            self._on_ticker(self.channels[market_id], message)
        elif message.get("op") == "subscribe" and message.get("success"):
            self._acknowledgements.release()
        else:
            return False
        return True

    def _on_book(self, channel: Channel, message: dict[str, Any]) -> None:
        channel.hear("book")
        book, is_snapshot = message["data"], message["type"] == "snapshot"
        version, last = int(book["u"]), self._versions.get(channel.market_id, -1)
        if is_snapshot or version == last + 1:
            time_ms = message.get("cts") or message["ts"]
            channel.add_book(time_ms, version, book["b"], book["a"], is_snapshot=is_snapshot)
            self._versions[channel.market_id] = version
        elif version > last:
            self.counts["book_gaps"] += 1
            self.break_off(f"a gap in the book of {channel.symbol}")  # only subscribing brings a snapshot

    def _on_ticker(self, channel: Channel, message: dict[str, Any]) -> None:
        """A delta holds only what has changed."""
        channel.hear("mark")
        ticker = self._tickers[channel.market_id]
        ticker |= message["data"]
        channel.add_mark(message["ts"], ticker["markPrice"])
        if ticker.get("fundingRate"):
            channel.expect_funding(ticker["nextFundingTime"], ticker["fundingRate"], message["ts"])

    async def fetch_market_time_ms(self) -> int:
        query = {"category": "linear", "symbol": min(self.channels), "limit": 1}
        return int((await self.client.publicGetV5MarketOrderbook(query))["result"]["ts"])

    async def _fetch_trades(self, channel: Channel, first_id: int | None) -> list[Print]:
        query = {"category": "linear", "symbol": channel.market_id, "limit": 1_000}
        rows = (await self.client.publicGetV5MarketRecentTrade(query))["result"]["list"]
        fields = ("execId", "time", "price", "size", "side", "isBlockTrade")
        return [_trade(*map(row.get, fields)) for row in reversed(rows)]

    async def _fetch_candles(self, channel: Channel, width_ns: int, first_ms: int | None, count: int) -> Any:
        query = {"category": "linear", "symbol": channel.market_id, "interval": _INTERVALS[width_ns]}
        if first_ms is not None:  # with both ends, it does not matter from which the limit counts
            query |= {"start": first_ms, "end": first_ms + count * width_ns // MS_NS - 1}
        return (await self.client.publicGetV5MarketKline(query | {"limit": count}))["result"]["list"]


def _trade(name: Any, time_ms: Any, price: Any, qty: Any, side: Any, is_block: Any) -> Print:
    """A block trade is agreed away from the book, so it counts as a bad print."""
    is_good = side in ("Buy", "Sell") and not is_block
    return checked_print(id_number(name), time_ms, price if is_good else 0, qty, side == "Sell")
