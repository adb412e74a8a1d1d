"""What reading any exchange's streams takes. A reader outlives its connections: `listen` is one."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

import ccxt
import structlog

from tapewise.replay.source import Prints
from tapewise.service.adapters.base.candles import Candle, checked_candle
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.intake import Channel, Print
from tapewise.service.adapters.base.limiter import Call, RateLimiter
from tapewise.service.adapters.base.sequencer import TradeSequencer
from tapewise.venue.units import MS_NS

T = TypeVar("T")
_ATTEMPTS, _RETRY_S, _MAX_PAUSE_S = 4, 0.25, 300.0
_ACKNOWLEDGEMENT_PATIENCE_S = 45.0  # ccxt may wait 30 s before it dials
# Finding a start costs two dear calls a symbol. With more symbols, each starts at its first streamed trade.
_MAX_STARTS = 10
_log = structlog.get_logger()


class StreamBroken(Exception):
    """Only a new connection can mend it."""


class Reader(ABC):
    sequencer_type: ClassVar[type[TradeSequencer]]
    trades_weight = candles_weight = 1
    candle_intervals: Mapping[int, str] = {}  # the venue's names, by width in ns
    candles_per_page = 1_000

    def __init__(
        self,
        client: Client,
        channels: Sequence[Channel],
        streams: Sequence[str],
        prints: Prints | None,
        limiter: RateLimiter,
    ) -> None:
        self.client, self.streams, self.prints, self.limiter = client, list(streams), prints, limiter
        self.channels = {channel.market_id: channel for channel in channels}
        self.symbols = [channel.symbol for channel in channels]
        self.sequencers = {
            channel.market_id: self.sequencer_type(channel, partial(self._fetch_patiently, channel))
            for channel in channels
        }
        self.counts = channels[0].counts
        self._tasks: asyncio.TaskGroup | None = None
        self._paused_until = 0.0
        self._attach()

    async def listen(self, on_ready: Callable[[], None]) -> None:
        """Subscribe, refill, and go on until something breaks."""
        for sequencer in self.sequencers.values():
            if len(self.sequencers) <= _MAX_STARTS:
                await sequencer.find_start()
            sequencer.hold()
            sequencer.on_gap = lambda sequencer: self.spawn(sequencer.refill())
        try:
            async with asyncio.TaskGroup() as self._tasks:
                await self._subscribe()
                on_ready()
                await asyncio.Future()
        finally:
            self._tasks = None
            for channel in self.channels.values():
                channel.lose_book()

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        try:
            if self._tasks:
                self._tasks.create_task(work)
                return
        except RuntimeError:  # the connection is being given up
            pass
        work.close()

    def break_off(self, reason: str) -> None:
        async def fail() -> None:
            raise StreamBroken(reason)

        self.spawn(fail())

    def keep_watching(self, watch: Callable[[], Awaitable[T]], on_result: Callable[[T], object]) -> None:
        async def loop() -> None:
            while True:
                try:
                    result = await watch()
                except asyncio.CancelledError:
                    task = asyncio.current_task()
                    if task and task.cancelling():
                        raise
                    raise StreamBroken("the socket was closed") from None  # which ccxt tells by a cancel
                on_result(result)

        self.spawn(loop())

    async def ask(self, request: Callable[[], Awaitable[T]], weight: int = 1) -> T | None:
        """A REST call, within the rate limit. It is tried a few times, but never before a Retry-After."""
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(self._paused_until - time.monotonic())
            await self.limiter.take(Call.MARKET_DATA, weight)
            try:
                answer = await request()
                self.limiter.hear_of_use(self.client.last_response_headers or {})
                return answer
            except (ccxt.BaseError, LookupError, TypeError, ValueError) as error:
                _log.debug("a feed request failed", error=type(error).__name__)
                asked = str((self.client.last_response_headers or {}).get("Retry-After", ""))
                pause_s = min(float(asked) if asked.isdecimal() else _RETRY_S * 2**attempt, _MAX_PAUSE_S)
                self._paused_until = time.monotonic() + pause_s
                if isinstance(error, ccxt.DDoSProtection | ccxt.RateLimitExceeded):
                    self.limiter.pause(pause_s)  # for the calls that wait there, which would earn a ban
        return None

    def sweep(self) -> None:  # noqa: B027
        """Called several times a second."""

    async def fetch_market_time_ms(self) -> int | None:
        """The time that the exchange would stamp on a market event just now. None if it does not tell."""
        return None

    async def past_trades(self, channel: Channel, last_id: int | None) -> AsyncGenerator[list[Print], None]:
        """A page for each call, going back without a hole. The first may go on beyond `last_id`."""
        if page := await self._fetch_patiently(channel, None):
            yield page

    async def fetch_candles(
        self, channel: Channel, width_ns: int, first_ns: int | None, count: int
    ) -> list[Candle] | None:
        """From that time on, or with None the latest; oldest first. None if the exchange will not say."""

        async def fetch() -> list[Candle]:
            first_ms = None if first_ns is None else first_ns // MS_NS
            rows = await self._fetch_candles(channel, width_ns, first_ms, count)
            if not isinstance(rows, list):
                raise ValueError("the reply is empty")
            return sorted(map(checked_candle, rows))

        return await self.ask(fetch, self.candles_weight) if width_ns in self.candle_intervals else None

    def _attach(self) -> None:  # noqa: B027
        """Once, to the client."""

    async def _fetch_patiently(self, channel: Channel, first_id: int | None) -> list[Print] | None:
        return await self.ask(partial(self._fetch_trades, channel, first_id), self.trades_weight)

    @abstractmethod
    async def _subscribe(self) -> None: ...

    @abstractmethod
    async def _fetch_trades(self, channel: Channel, first_id: int | None) -> list[Print] | None: ...

    @abstractmethod
    async def _fetch_candles(self, channel: Channel, width_ns: int, first_ms: int | None, count: int) -> Any:
        """Rows that begin with the time, open, high, low, close and volume."""


class TappingReader(Reader):
    """Takes messages before ccxt parses them: its caches drop trades in a burst, and parsing is dear."""

    def _attach(self) -> None:
        self._acknowledgements = asyncio.Semaphore(0)
        self.client.tap = self._tap
        self.client.enableRateLimit = False  # ccxt makes no calls of its own, and ours pass the limiter

    async def _subscribe(self) -> None:
        self._acknowledgements = asyncio.Semaphore(0)
        for stream in self.streams:
            # These calls never get a result. They hold the subscription, and raise when the socket fails.
            self.keep_watching(partial(self._watch, stream), lambda result: None)
        try:
            async with asyncio.timeout(_ACKNOWLEDGEMENT_PATIENCE_S):
                for _ in self.streams:
                    await self._acknowledgements.acquire()
        except TimeoutError:
            raise StreamBroken("the subscription was not acknowledged") from None
        await asyncio.gather(*(sequencer.refill() for sequencer in self.sequencers.values()))

    def _tap(self, socket: Any, message: dict[str, Any]) -> None:
        """It must not raise: that would end ccxt's reading of the socket, and tell nobody."""
        try:
            if self._tasks and not self._take(message):
                self.client.parse(socket, message)
        except (ccxt.BaseError, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            if not self.counts["bad_messages"]:
                _log.warning("market messages that cannot be read are dropped", first=repr(error)[:200])
            self.counts["bad_messages"] += 1

    @abstractmethod
    async def _watch(self, stream: str) -> None: ...

    @abstractmethod
    def _take(self, message: dict[str, Any]) -> bool:
        """Return whether the message was ours to handle."""
