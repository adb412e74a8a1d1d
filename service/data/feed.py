"""A live feed: it keeps a reader connected, watches the age of its data, and hands on its rows."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

import ccxt
import numpy as np
import structlog

from tapewise.replay.source import Funding, Prints, TapeSymbol
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.intake import Channel, FeedIntake, Gap
from tapewise.service.adapters.base.limiter import Call, RateLimiter
from tapewise.service.adapters.base.markets import instrument_of, load_market
from tapewise.service.adapters.base.reader import Reader, StreamBroken
from tapewise.service.adapters.clients import new_limiter
from tapewise.service.adapters.registry import FALLBACK, adapter_for
from tapewise.service.data.past import Past, fetch_past
from tapewise.service.data.watchdog import Watchdog
from tapewise.service.system.topics import Topic
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import FUNDING, Events
from tapewise.venue.instruments import Instrument
from tapewise.venue.units import MS_NS

MAX_SYMBOLS = 200
MAX_BACKLOG_ROWS = 250_000
_FIRST_BACKOFF_S, _MAX_BACKOFF_S = 0.1, 30.0
_ATTEMPTS_TO_START = 7
_CLOSE_PATIENCE_S = 2.0
_KEEP_ALIVE_MS = 15_000  # with ccxt's own, a dead socket may show only after minutes
_TICK_S = 0.1
_MAX_FUNDING_PAGES = 20
_log = structlog.get_logger()


class Feed:
    """Give it a ccxt.pro client of its own, and enter it with `async with`. docs/data.md has the rest."""

    def __init__(
        self,
        client: Client,
        symbols: Mapping[int, str],
        *,
        book: bool = False,
        mark: bool = True,
        prints: Prints | None = None,
        max_age_s: float | None = 30.0,
        limiter: RateLimiter | None = None,
    ) -> None:
        if not 1 <= len(symbols) <= MAX_SYMBOLS:
            raise InputError(f"a feed takes from 1 to {MAX_SYMBOLS} symbols, not {len(symbols)}")
        self.exchange: str = client.id
        self.prints, self.has_book = prints, book
        self.is_connected = False
        self.keeps_trying = False  # else it gives up if it cannot connect at the start
        self.limiter = limiter or new_limiter(client)
        self.instruments: list[Instrument] = []
        self.client, self._symbols = client, dict(symbols)
        self._wanted = {"trades": True, "book": book, "mark": mark}
        self._intake = FeedIntake()
        self.funding_announced, self.funding_moved = (
            self._intake.funding_announced,
            self._intake.funding_moved,
        )
        self._channels: dict[int, Channel] = {}
        self.resumed: Topic[Events] = Topic()
        self._watchdog = Watchdog(max_age_s)
        self._has_started = asyncio.Event()

    async def load(self) -> Self:
        """Look the symbols up, which fills `instruments`. Entering does it too."""
        if not self._channels:
            markets = {i: await load_market(self.client, name) for i, name in self._symbols.items()}
            if len({market["id"] for market in markets.values()}) < len(markets):
                raise InputError("a symbol is named twice")
            self.instruments = [instrument_of(self.client, i, market) for i, market in markets.items()]
            self._channels = {i: Channel(self._intake, i, market) for i, market in markets.items()}
            self._reader = self._new_reader(list(markets.values()))
        return self

    def resume_after(self, trades: Events) -> None:
        """Between `load` and entering: refill from each symbol's last trade among these."""
        for symbol_id, trade_id, ts_ns in trades[["symbol_id", "id", "ts_ns"]].tolist():
            sequencer = self._reader.sequencers[self._channels[symbol_id].market_id]
            sequencer.last_id, sequencer.last_ns = trade_id, ts_ns
        self.resumed.publish(trades)

    async def __aenter__(self) -> Self:
        await self.load()
        self._running = asyncio.create_task(self._stay_connected())
        try:
            await self._wait_for(self._has_started)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        while self._running.cancel():  # a task group drops a cancel that meets a task's failure
            await asyncio.wait([self._running], timeout=_TICK_S)
        await self._hang_up()

    @property
    def counts(self) -> Counter[str]:
        return self._intake.counts

    @property
    def gaps(self) -> list[Gap]:
        """The latest hundred that could not be refilled."""
        return list(self._intake.gaps)

    @property
    def funding(self) -> Funding:
        """The settlements that have passed since the start, as FUNDING rows."""
        return np.array(self._intake.settled, FUNDING)

    def tape_symbols(self) -> dict[int, TapeSymbol]:
        return {
            i.symbol_id: TapeSymbol(i.symbol_id, i.name, i.tick_size, i.lot_size) for i in self.instruments
        }

    async def fetch_time_ms(self) -> int | None:
        """The exchange's clock. None if it does not tell."""
        return int(await self.client.fetch_time()) if self.client.has.get("fetchTime") else None

    async def fetch_market_time_ms(self) -> int | None:
        return await self._reader.fetch_market_time_ms()

    async def fetch_funding_rates(self, instrument: Instrument, after_ns: int) -> list[tuple[int, float]]:
        """Those that have settled since, as far as they can be read."""
        rates: list[tuple[int, float]] = []
        try:
            for _ in range(_MAX_FUNDING_PAGES):
                await self.limiter.take(Call.MARKET_DATA)
                since_ms = max(rates, default=(after_ns,))[0] // MS_NS + 1
                if not (page := await self.client.fetch_funding_rate_history(instrument.name, since_ms)):
                    break
                rates += [(row["timestamp"] * MS_NS, float(row["fundingRate"])) for row in page]
        except (ccxt.BaseError, LookupError, TypeError, ValueError) as error:
            facts = {"symbol": instrument.name, "why": type(error).__name__}
            _log.warning("cannot read past funding rates: the profile's rate applies", **facts)
        return rates

    async def fetch_past(
        self, symbol_id: int, trades_ns: int, bars_ns: Mapping[int, int], last_trade: tuple[int, int] | None
    ) -> Past:
        """After `load`. It ends with that (id, time), or with the latest trade. docs/data.md has the rest."""
        return await fetch_past(self._reader, self._channels[symbol_id], trades_ns, bars_ns, last_trade)

    def drain(self) -> Events:
        """The rows that have come since the last call, if any."""
        return self._intake.take()

    async def next_batch(self) -> Events:
        await self._wait_for(self._intake.has_rows)
        return self.drain()

    def _new_reader(self, markets: list[dict[str, object]]) -> Reader:
        client = self.client
        are_linear = all(market["linear"] for market in markets)
        wanted = self._wanted | {"mark": self._wanted["mark"] and are_linear}
        adapter = adapter_for(client.id, client.is_spot)
        adapter = adapter if all(map(adapter.capabilities.covers, markets)) else FALLBACK
        offered = adapter.capabilities.prints
        if self.prints and self.prints not in offered:
            raise InputError(f"the feed of {client.id} cannot promise {self.prints} prints: leave that unset")
        self.prints = self.prints or next(iter(offered), None)
        client.options["ws"] = {"keepAlive": _KEEP_ALIVE_MS} | client.options.get("ws", {})
        streams = [name for name, is_wanted in wanted.items() if is_wanted]
        return adapter.reader(client, list(self._channels.values()), streams, self.prints, self.limiter)

    async def _wait_for(self, event: asyncio.Event) -> None:
        """Raises if the feed gives up first."""
        if not event.is_set() and not self._running.done():
            await event.wait()
        if self._running.done():
            self._running.result()

    async def _stay_connected(self) -> None:
        backoff_s = _FIRST_BACKOFF_S
        try:
            while True:
                reason = await self._connect()
                if self.is_connected:  # each second that it worked halves the wait
                    backoff_s = max(
                        backoff_s * 0.5 ** (time.monotonic() - self._subscribed_at), _FIRST_BACKOFF_S
                    )
                self.is_connected = False
                self.counts["reconnects"] += 1
                if self.keeps_trying:
                    self._has_started.set()
                elif self.counts["reconnects"] == _ATTEMPTS_TO_START and not self._has_started.is_set():
                    raise RunError(f"cannot subscribe to the streams of {self.exchange}: {reason}")
                _log.warning("feed interrupted", reason=reason, retry_in_s=round(backoff_s, 1))
                await self._hang_up()
                await asyncio.sleep(backoff_s * random.uniform(0.75, 1.25))
                backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S)
                while len(self._intake.rows) > MAX_BACKLOG_ROWS // 2:  # noqa: ASYNC110
                    await asyncio.sleep(_TICK_S)
        finally:
            self._has_started.set()  # so that whoever waits hears why
            self._intake.has_rows.set()

    async def _connect(self) -> str:
        """Return why the connection ended."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._reader.listen(self._on_ready))
                tasks.create_task(self._watch_over())
        except ExceptionGroup as group:
            error: BaseException = group
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
        if (
            isinstance(error, ccxt.NotSupported | ccxt.AuthenticationError | ccxt.BadSymbol)
            and not self.keeps_trying
        ):
            raise RunError(f"{self.exchange} gives no such feed: {error}")
        return str(error) if isinstance(error, StreamBroken) else f"{type(error).__name__}: {error}"[:200]

    def _on_ready(self) -> None:
        self.is_connected, self._subscribed_at = True, time.monotonic()
        self._has_started.set()

    async def _watch_over(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            self._reader.sweep()
            held = sum(len(sequencer.held or ()) for sequencer in self._reader.sequencers.values())
            if len(self._intake.rows) + held > MAX_BACKLOG_ROWS:
                self._has_started.set()  # nobody takes any before that
                raise StreamBroken("its rows are not being taken")
            if self.is_connected:
                self._watchdog.check(self._channels.values(), self._reader.streams, self._subscribed_at)

    async def _hang_up(self) -> None:
        with suppress(TimeoutError, KeyError):
            await asyncio.wait_for(self.client.hang_up(), _CLOSE_PATIENCE_S)
