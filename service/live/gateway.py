"""What the broker needs of one venue."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol
from urllib.parse import urlsplit

from tapewise.service.feed.clients import instrument_of, load_market
from tapewise.service.journal.records import Entry, Order, OrderNews
from tapewise.service.live.limiter import RateLimiter
from tapewise.service.live.wire import Codes, OutcomeUnknown, Wire
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument

_DEFAULT_RECEIVE_WINDOW_MS = 60_000


@dataclass(frozen=True)
class Market:
    name: str  # the venue's own
    currency: str
    instrument: Instrument  # with the venue's rules


class VenuePosition(NamedTuple):
    qty: int = 0
    entry_price: float = 0.0


class Listener(Protocol):
    def on_connected(self) -> None: ...
    def on_news(self, news: OrderNews | Entry) -> None: ...
    def on_funding(self) -> None:
        """Funding has been paid, and only a query can tell more."""

    def on_unread_news(self) -> None:
        """Anything may have happened."""


class Gateway(ABC):
    """Each call raises `Refused` or `OutcomeUnknown`. A reply of the wrong shape raises what it will."""

    codes: ClassVar[Codes]
    has_dead_mans_switch = False
    is_tested = True

    def __init__(self, exchange: Any) -> None:
        self.exchange = exchange
        self.wire = Wire(exchange, self.codes, self._new_limiter())

    @property
    def identity(self) -> str:
        """It tells a demo host from the real one."""
        return f"{self.exchange.id} at {urlsplit(self.exchange.implode_hostname(self._rest_url())).hostname}"

    @property
    def receive_window_s(self) -> float:
        """For how long after it was signed the venue may still act on a request."""
        return float(self.exchange.options.get("recvWindow", _DEFAULT_RECEIVE_WINDOW_MS)) / 1000

    async def load_markets(self, instruments: Sequence[Instrument]) -> list[Market]:
        self.exchange.options["fetchCurrencies"] = False  # it needs the spot wallet's permissions
        self.exchange.has["fetchCurrencies"] = False
        if not await self.wire.attempt(lambda: self.exchange.load_markets(reload=not self.exchange.markets)):
            raise OutcomeUnknown("the list of markets came back empty")  # ccxt reads an empty body so
        return [await self._market_of(instrument) for instrument in instruments]

    async def set_clock(self) -> None:
        await self.wire.attempt(self.exchange.load_time_difference)

    async def funding(self, market: str) -> list[Entry]:
        """Recent payments, where `fills` leaves them out."""
        return []

    async def cancel_all_after(self, market: str, seconds: float) -> None:
        """0 disarms it."""
        raise NotImplementedError

    @abstractmethod
    async def is_hedged(self, markets: Sequence[str]) -> bool: ...

    @abstractmethod
    async def place(self, order: Order) -> OrderNews: ...

    @abstractmethod
    async def cancel(self, order: Order) -> OrderNews | None: ...

    @abstractmethod
    async def find(self, market: str, client_id: str | None, venue_id: str | None) -> OrderNews | None:
        """By the client id if there is one. None means that the venue shows no such order just now."""

    @abstractmethod
    async def open_orders(self, market: str) -> list[OrderNews]: ...

    @abstractmethod
    async def fills(self, market: str, cursor: str | None) -> tuple[list[Entry], str | None]:
        """Oldest first, and the next cursor. With no cursor, the latest. Some may be repeats."""

    @abstractmethod
    async def positions(self, markets: Sequence[str]) -> dict[str, VenuePosition]: ...

    @abstractmethod
    async def wallet(self, currency: str) -> float:
        """Without unrealised PnL."""

    @abstractmethod
    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        """Relay the account's stream until the connection ends."""

    @abstractmethod
    def _new_limiter(self) -> RateLimiter: ...

    @abstractmethod
    def _rest_url(self) -> str: ...

    async def _market_of(self, instrument: Instrument) -> Market:
        exchange, name = self.exchange, str(instrument.name)
        market = await load_market(exchange, name)
        if not (market["swap"] and market["linear"]):
            raise InputError(f"{name} is no linear perpetual on {exchange.id}: name one as BTC/USDT:USDT")
        if market["active"] is False:
            raise InputError(f"{name} is not trading on {exchange.id}")
        listed = instrument_of(exchange, instrument.symbol_id, market)
        return Market(market["id"], market["settle"], replace(listed, name=name))
