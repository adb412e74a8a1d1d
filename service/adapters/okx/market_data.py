"""OKX's market streams for swaps."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from tapewise.service.adapters.base.intake import Channel, Print, checked_print
from tapewise.service.adapters.base.reader import TappingReader
from tapewise.service.adapters.base.sequencer import PAGE_ROWS, NumberedSequencer
from tapewise.venue.units import MINUTE_NS, MS_NS

_HISTORY_ROWS, _LATEST_ROWS = 100, 500
# Without "utc", the longer ones begin by Hong Kong's day.
_INTERVALS = {n * MINUTE_NS: f"{n}m" for n in (1, 3, 5, 15, 30)} | {
    hours * 60 * MINUTE_NS: name
    for hours, name in {1: "1H", 2: "2H", 4: "4H", 6: "6Hutc", 12: "12Hutc", 24: "1Dutc"}.items()
}
# The plain channel of trades merges some of them, so its ids are not those that a refill lists.
_CHANNELS = {"trades": ["trades-all"], "book": ["books"], "mark": ["mark-price", "funding-rate"]}


class OkxReader(TappingReader):
    sequencer_type = NumberedSequencer
    candle_intervals = _INTERVALS
    candles_per_page = 300

    async def _subscribe(self) -> None:
        self._versions: dict[str, int] = {}
        self._unacknowledged = {
            stream: {(name, market_id) for name in _CHANNELS[stream] for market_id in self.channels}
            for stream in self.streams
        }
        await super()._subscribe()

    async def _watch(self, stream: str) -> None:
        """Not by ccxt's method, which asks for a key that the channel does not need."""
        url = self.client.get_url("", "business" if stream == "trades" else "public")
        topics = [{"channel": name, "instId": each} for name in _CHANNELS[stream] for each in self.channels]
        await self.client.watch(url, stream, {"op": "subscribe", "args": topics}, stream)

    def _take(self, message: Any) -> bool:
        if not isinstance(message, dict) or message.get("event") not in (None, "subscribe"):
            return False
        name, channel = message["arg"]["channel"], self.channels[message["arg"]["instId"]]
        if "event" in message:
            self._acknowledge(name, channel.market_id)
        for row in message.get("data", ()):
            if name == "trades-all":
                self.sequencers[channel.market_id].offer(_trade(channel, row))
            elif name == "books":
                self._on_book(channel, row, message["action"] == "snapshot")
            elif name == "mark-price":
                channel.hear("mark")
                channel.add_mark(row["ts"], row["markPx"])
            elif name == "funding-rate":
                channel.expect_funding(row["fundingTime"], row["fundingRate"], row["ts"])
        return True

    def _acknowledge(self, name: str, market_id: str) -> None:
        """Each market of each channel gets an answer of its own."""
        for awaited in self._unacknowledged.values():
            if (name, market_id) in awaited:
                awaited.remove((name, market_id))
                if not awaited:
                    self._acknowledgements.release()

    def _on_book(self, channel: Channel, book: dict[str, Any], is_snapshot: bool) -> None:
        """An idle book repeats its number, and maintenance can lower it. Only the link to the last counts."""
        channel.hear("book")
        version, last = int(book["seqId"]), self._versions.get(channel.market_id)
        if is_snapshot or int(book["prevSeqId"]) == last:
            channel.add_book(book["ts"], version, book["bids"], book["asks"], is_snapshot=is_snapshot)
            self._versions[channel.market_id] = version
        elif version != last:
            self.counts["book_gaps"] += 1
            self.break_off(f"a gap in the book of {channel.symbol}")  # only subscribing brings a snapshot

    async def fetch_market_time_ms(self) -> int:
        [mark] = await self._get("publicGetPublicMarkPrice", instType="SWAP", instId=min(self.channels))
        return int(mark["ts"])

    async def past_trades(self, channel: Channel, last_id: int | None) -> AsyncGenerator[list[Print], None]:
        page = await self.ask(partial(self._list_trades, channel, None))
        while page:
            yield page
            before_id = page[0].trade_id if last_id is None else min(page[0].trade_id, last_id + 1)
            page = await self.ask(partial(self._list_trades, channel, before_id))

    async def _fetch_trades(self, channel: Channel, first_id: int | None) -> list[Print]:
        """The latest list is the quicker, and the one that goes back by id may lag."""
        latest = await self._list_trades(channel, None)
        if first_id is None or not latest:
            return latest[-1:]
        found: list[Print] = []
        while first_id < latest[0].trade_id and len(found) < PAGE_ROWS:
            page = await self._list_trades(channel, min(first_id + _HISTORY_ROWS, latest[0].trade_id))
            if not (page := [trade for trade in page if trade.trade_id >= first_id]):
                break  # they are older than the list, and count as missed
            found, first_id = found + page, page[-1].trade_id + 1
        return found if len(found) >= PAGE_ROWS else found + [t for t in latest if t.trade_id >= first_id]

    async def _list_trades(self, channel: Channel, before_id: int | None) -> list[Print]:
        """Oldest first. With no id, the latest."""
        if before_id is None:
            rows = await self._get("publicGetMarketTrades", instId=channel.market_id, limit=_LATEST_ROWS)
        else:
            which = {"instId": channel.market_id, "after": before_id, "limit": _HISTORY_ROWS}
            rows = await self._get("publicGetMarketHistoryTrades", **which)
        return [_trade(channel, row) for row in reversed(rows)]

    async def _fetch_candles(self, channel: Channel, width_ns: int, first_ms: int | None, count: int) -> Any:
        count = min(count, self.candles_per_page)
        query = {"instId": channel.market_id, "bar": _INTERVALS[width_ns], "limit": count}
        if first_ms is not None:
            query |= {"before": first_ms - 1, "after": first_ms + count * width_ns // MS_NS}
        rows = await self._get("publicGetMarketHistoryCandles", **query)
        return [[*row[:5], row[6]] for row in rows]  # the volume in coins

    async def _get(self, method: str, **query: Any) -> Any:
        await self.limiter.take_turn(method)
        return (await getattr(self.client, method)(query))["data"]


def _trade(channel: Channel, row: dict[str, Any]) -> Print:
    qty = float(row["sz"] or 0) * channel.contract_size
    return checked_print(int(row["tradeId"]), row["ts"], row["px"], qty, row["side"] == "sell")
