"""One symbol's trades, each once and in order. While a gap is being refilled, live trades wait in line."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from tapewise.service.adapters.base.intake import Channel, Print
from tapewise.venue.units import NEVER_NS

# From an id on, or with None the latest; oldest first. Returns None if the exchange will not say.
Fetch: TypeAlias = Callable[[int | None], Awaitable[list[Print] | None]]
_MAX_PAGES, PAGE_ROWS = 25, 1_000
_MAX_FALSE_ALARMS = 3
_REMEMBERED_IDS = 50_000


class TradeSequencer(ABC):
    def __init__(self, channel: Channel, fetch: Fetch) -> None:
        self.held: list[Print] | None = None
        self.last_id: int | None = None
        self.last_ns = 0
        self.on_gap: Callable[[TradeSequencer], object] = lambda sequencer: None
        self._channel, self._fetch = channel, fetch

    async def find_start(self) -> None:
        """Note the exchange's latest trade, so that even a stream that never begins can be refilled."""
        if self.last_id is None and (latest := await self._fetch(None)) is not None:
            self._start_after(latest)

    def hold(self) -> None:
        """For a new connection. What the last one left waiting is part of the gap now."""
        self.held = []

    def offer(self, trade: Print) -> None:
        if self.held is not None:
            self.held.append(trade)
        elif self._follows_gap(trade):
            self.held = [trade]
            self.on_gap(self)
        else:
            self._accept(trade)

    async def refill(self) -> None:
        """Fetch what was missed, then let the held trades through."""
        if self.last_id is not None:
            await self._catch_up()
        held, self.held = self.held or [], None
        for place, trade in enumerate(held):
            (self.offer if place else self._accept)(trade)  # a further hole gets a refill of its own

    def _start_after(self, latest: list[Print]) -> None:
        self.last_id, self.last_ns = latest[-1][:2] if latest else (0, 0)

    def _emit(self, trade: Print) -> None:
        self.last_id, self.last_ns = trade[0], trade[1] or self.last_ns
        self._channel.add_trade(trade)

    def _follows_gap(self, trade: Print) -> bool:
        return False

    @abstractmethod
    def _accept(self, trade: Print) -> None: ...

    @abstractmethod
    async def _catch_up(self) -> None: ...


class NumberedSequencer(TradeSequencer):
    """For consecutive ids, which show each gap and its size."""

    _false_alarms = 0

    def _follows_gap(self, trade: Print) -> bool:
        return self.last_id is not None and trade[0] > self.last_id + 1 and self._trusts_ids

    @property
    def _trusts_ids(self) -> bool:
        # If ids turn out to skip numbers, asking after each skip would use up the rate limit.
        return self._false_alarms < _MAX_FALSE_ALARMS

    def _accept(self, trade: Print) -> None:
        skipped = 0 if self.last_id is None else trade[0] - self.last_id - 1
        if skipped < 0 and trade.ts_ns <= self.last_ns:
            self._channel.counts["duplicates"] += 1
            return
        if skipped and self._trusts_ids:  # a later trade with a lower id: the numbering has begun anew
            self._channel.report_gap(self.last_ns, trade.ts_ns, skipped if skipped > 0 else None)
        self._emit(trade)

    async def _catch_up(self) -> None:
        for _ in range(_MAX_PAGES):
            next_id = (self.last_id or 0) + 1
            page = await self._fetch(next_id)
            if page and self.held and page[0].trade_id > next_id:
                self._false_alarms += page[0].trade_id == self.held[0].trade_id
            for trade in page or ():
                if not self.held or trade.trade_id < self.held[0].trade_id:
                    self._channel.counts["refilled"] += 1
                    self._accept(trade)
            if not page or len(page) < PAGE_ROWS or (self.held and page[-1][0] + 1 >= self.held[0][0]):
                return


class NamedSequencer(TradeSequencer):
    """For ids in no order. A gap can be refilled only while the last trade seen is among the latest."""

    def __init__(self, channel: Channel, fetch: Fetch) -> None:
        super().__init__(channel, fetch)
        self._seen: set[int] = set()
        self._seen_before: set[int] = set()

    def has_seen(self, trade_id: int) -> bool:
        return trade_id in self._seen or trade_id in self._seen_before

    def is_new(self, trade: Print) -> bool:
        return bool(trade.trade_id) and trade.ts_ns >= self.last_ns and not self.has_seen(trade.trade_id)

    def _start_after(self, latest: list[Print]) -> None:
        super()._start_after(latest)
        self._seen.update(trade.trade_id for trade in latest)

    def _accept(self, trade: Print) -> None:
        if trade[0] and self.has_seen(trade[0]):
            self._channel.counts["duplicates"] += 1
            return
        if len(self._seen) >= _REMEMBERED_IDS:
            self._seen, self._seen_before = set(), self._seen
        self._seen.add(trade[0])
        self._emit(trade)

    async def _catch_up(self) -> None:
        page = await self._fetch(None)
        ids = [trade.trade_id for trade in page or ()]
        if page is None or not all(ids):
            self._channel.report_gap(self.last_ns, self.held[0].ts_ns if self.held else 0, None)
            return
        live = self.held or []
        live_ns = next((trade.ts_ns for trade in live if trade.price), NEVER_NS)
        if self.last_id in ids and not self.has_seen(self.last_id):  # it is from an earlier run
            self._seen.update(ids[: ids.index(self.last_id) + 1])
        elif page and self.last_id not in ids and (self.last_id or len(page) == PAGE_ROWS):
            self._channel.report_gap(self.last_ns, min(page[0].ts_ns, live_ns), None)
        live_ids, has_overlapped = {trade.trade_id for trade in live}, False
        for trade in page:
            if trade.trade_id in live_ids:
                has_overlapped = True
            elif self.is_new(trade) and trade.ts_ns <= live_ns:
                self._channel.counts["refilled"] += 1
                if has_overlapped:  # it shares their millisecond, and may or may not be on its way
                    live.append(trade)
                else:
                    self._accept(trade)


def id_number(name: object) -> int:
    """A trade's id as a tape can hold it: a hash, unless it is a number. 0 if there is none."""
    text = "" if name is None else str(name)
    if len(text) < 19 and text.isdecimal():
        return int(text)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1 if text else 0
