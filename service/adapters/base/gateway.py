"""What the broker needs of one venue."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol
from urllib.parse import urlsplit

from tapewise.service.adapters.base.capabilities import Capabilities
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.limiter import RateLimiter
from tapewise.service.adapters.base.markets import instrument_of, load_market
from tapewise.service.adapters.base.rest import Codes, OutcomeUnknown, Refused, RestClient, units
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, OrderRecord, OrderStatusReport
from tapewise.service.system.clock import steady_ns
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, step_units
from tapewise.venue.units import SECOND_NS

_DEFAULT_RECEIVE_WINDOW_MS = 60_000
# A payment can be listed after later ones, so each reading of them goes back this far.
INCOME_OVERLAP_NS = 600 * SECOND_NS


@dataclass(frozen=True)
class Listing:
    name: str  # the venue's own
    currency: str
    instrument: Instrument  # with the venue's rules
    max_market_qty: int | None = None
    is_trading: bool = True
    coin: str = ""  # on spot, that which is bought

    @cached_property
    def steps(self) -> tuple[int, int]:
        """The tick and the lot, in units of 1e-8."""
        rules = self.instrument
        return step_units(rules.tick_size, "tick_size"), step_units(rules.lot_size, "lot_size")


class VenuePosition(NamedTuple):
    qty: int = 0
    entry_price: float = 0.0
    mark: int = 0


class AccountModes(NamedTuple):
    is_hedged: bool
    is_multi_assets: bool = False


class KeyRights(NamedTuple):
    can_trade: bool
    can_withdraw: bool
    is_bound_to_addresses: bool
    days_left: int | None = None


class MarginSetting(NamedTuple):
    leverage: float
    is_isolated: bool


class Listener(Protocol):
    def on_connected(self) -> None: ...
    def on_news(self, news: OrderStatusReport | Execution) -> None: ...
    def on_income(self, wallets: Mapping[str, float]) -> None:
        """A payment has left these balances, by currency. Only a query can tell what it was."""

    def on_warning(self, event: str, text: str) -> None:
        """The operator must hear of it."""

    def on_unread_news(self) -> None:
        """Anything may have happened."""


def margin_call_on(symbols: str) -> str:
    return f"the venue has called for margin on {symbols}. Add margin or flatten, or it may liquidate"


class Gateway(ABC):
    """Each call raises `Refused` or `OutcomeUnknown`. A reply of the wrong shape raises what it will."""

    codes: ClassVar[Codes]

    def __init__(self, exchange: Client, capabilities: Capabilities, limiter: RateLimiter) -> None:
        exchange.load_key()
        self.exchange, self.capabilities = exchange, capabilities
        self.rest = RestClient(exchange, self.codes, limiter)
        self.tag = ""  # of this run's orders, where the venue takes one

    @property
    def identity(self) -> str:
        """It tells a demo host from the real one."""
        return f"{self.exchange.id} at {urlsplit(self.exchange.implode_hostname(self._rest_url())).hostname}"

    def receive_window_s(self, order: OrderRecord) -> float:
        """For how long after it was signed the venue may still act on it."""
        return float(self.exchange.options.get("recvWindow", _DEFAULT_RECEIVE_WINDOW_MS)) / 1000

    def symbol_of(self, market: Listing) -> str:
        """As ccxt spells it."""
        return str(
            self.exchange.safe_symbol(
                market.name, None, None, "spot" if self.capabilities.is_spot else "swap"
            )
        )

    async def load_listing(self) -> set[str]:
        """Return the venue's names of the markets that trade."""
        self.exchange.options["fetchCurrencies"] = False  # it needs the spot wallet's permissions
        self.exchange.has["fetchCurrencies"] = False
        listed = await self.rest.attempt(lambda: self.exchange.load_markets(reload=not self.exchange.markets))
        return set(self._trading(list(listed.values())))

    async def load_markets(self, instruments: Sequence[Instrument]) -> list[Listing]:
        await self.load_listing()
        return [await self._named_market(instrument) for instrument in instruments]

    async def reload_markets(self, markets: Collection[Listing]) -> list[Listing]:
        """As the venue has them now."""
        trading = self._trading(await self.rest.attempt(self.exchange.fetch_markets))
        return [
            self._market_of(trading[m.name], m.instrument)
            if m.name in trading
            else replace(m, is_trading=False)
            for m in markets
        ]

    async def set_clock(self) -> None:
        async def read() -> None:
            asked_ns = steady_ns()
            self.rest.clock.set(int(await self.exchange.fetch_time()), asked_ns)

        await self.rest.attempt(read)

    async def price_fees(self, currency: str) -> None:  # noqa: B027  # a venue's fills may state their value
        """Read what the other currencies that fees are paid in are worth in this one."""

    async def cancel_all_after(self, market: str, seconds: float) -> None:
        """0 disarms it."""
        raise NotImplementedError

    async def key_rights(self) -> KeyRights | None:
        """None if the venue does not tell."""
        return None

    async def margin_settings(self, markets: Sequence[str]) -> dict[str, MarginSetting]:
        """Of the markets for which the venue tells."""
        return {}

    async def set_leverage(self, market: str, leverage: float) -> None:
        """In the market's present margin mode. It is safe to repeat."""
        raise Refused("tapewise cannot set it on this exchange")

    async def set_margin_mode(self, market: str, is_isolated: bool) -> None:
        raise Refused("tapewise cannot set it on this exchange")

    async def busy_markets(self) -> set[str]:
        """Those of the whole account that have a position or an order, where its margin mode is one."""
        return set()

    async def find_stop(self, order: OrderRecord) -> OrderStatusReport | None:
        """With what has become of the order that it triggered."""
        return await self.find(order.market, order.client_id, order.venue_id)

    def can_replace(self, market: str) -> bool:
        return False

    async def replace(
        self, old: OrderRecord, new: OrderRecord
    ) -> tuple[OrderStatusReport, OrderStatusReport]:
        """In one step. The new one is placed only if the old one was cancelled."""
        raise NotImplementedError

    def unsupported_account(
        self, modes: AccountModes, balances: Mapping[str, float], currency: str
    ) -> str | None:
        """Why its equity would be misread, and so would the loss limits; and the remedy."""
        others = ", ".join(name for name, amount in balances.items() if amount > 0 and name != currency)
        if modes.is_multi_assets:
            return (
                "the account is in multi-assets mode, which tapewise cannot trade. "
                "Switch it to single-asset mode"
            )
        if balances.get(currency, 0.0) <= 0 and others and not self.capabilities.is_spot:
            return (
                f"the account holds {others} but no {currency}, and only {currency} counts as equity. "
                "Pay some in"
            )
        return None

    @abstractmethod
    async def account_modes(self, markets: Sequence[str]) -> AccountModes: ...

    @abstractmethod
    async def place(self, order: OrderRecord) -> OrderStatusReport: ...

    @abstractmethod
    async def cancel(self, order: OrderRecord) -> OrderStatusReport | None: ...

    @abstractmethod
    async def find(
        self, market: str, client_id: str | None, venue_id: str | None
    ) -> OrderStatusReport | None:
        """By the client id if there is one. None means that the venue shows no such order just now."""

    @abstractmethod
    async def open_orders(self, markets: Sequence[str], currency: str) -> list[OrderStatusReport]:
        """With their terms. Those of other markets may be among them."""

    @abstractmethod
    async def fills(self, market: str, cursor: str | None) -> tuple[list[Execution], str | None]:
        """Oldest first, and the next cursor. With no cursor, the latest. Some may be repeats."""

    @abstractmethod
    async def income(self, markets: Collection[str], read_ns: int | None) -> tuple[list[Execution], int]:
        """The payments that `fills` leaves out, and the time of the latest row. Some may be repeats.

        `read_ns` is that time as last returned; with None, only the latest are read. Trading in other
        markets than these is a transfer.
        """

    @abstractmethod
    async def positions(self, markets: Sequence[str], currency: str) -> dict[str, VenuePosition]: ...

    @abstractmethod
    async def balances(self) -> dict[str, float]:
        """By currency, without unrealised PnL."""

    @abstractmethod
    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        """Relay the account's stream until the connection ends."""

    @abstractmethod
    def _rest_url(self) -> str: ...

    async def _with_its_order(self, stop: OrderStatusReport) -> OrderStatusReport:
        """Where a stop triggers an order of another id. Its own row may lack what filled."""
        if not stop.child_id:
            return stop
        child = await self.find(stop.market, None, stop.child_id)
        step, filled = (child.step, child.filled) if child else (Step.ACCEPT, 0)
        return replace(stop, step=step, filled=filled)

    def _max_market_order(self, listed: Any) -> Any:
        """In contracts."""
        limits = listed["limits"]
        return (limits.get("market") or {}).get("max") or limits["amount"]["max"]

    async def _named_market(self, instrument: Instrument) -> Listing:
        exchange, name = self.exchange, str(instrument.name)
        listed = await load_market(exchange, name)
        if not self.capabilities.covers(listed):
            kind, example = (
                ("spot market", "") if self.capabilities.is_spot else ("linear perpetual", ":USDT")
            )
            raise InputError(f"{name} is no {kind} on {exchange.id}: name one as BTC/USDT{example}")
        if listed["active"] is False:
            raise InputError(f"{name} is not trading on {exchange.id}")
        return self._market_of(listed, instrument)

    def _market_of(self, listed: Any, instrument: Instrument) -> Listing:
        rules = replace(instrument_of(self.exchange, instrument.symbol_id, listed), name=instrument.name)
        largest = units(float(self._max_market_order(listed) or 0) * (listed["contractSize"] or 1))
        currency, coin = (listed["quote"], listed["base"]) if listed["spot"] else (listed["settle"], "")
        return Listing(listed["id"], currency, rules, largest or None, coin=coin)

    def _trading(self, listed: list[Any]) -> dict[str, Any]:
        if not listed:
            raise OutcomeUnknown("the list of markets came back empty")  # ccxt reads an empty body so
        return {m["id"]: m for m in listed if self.capabilities.covers(m) and m["active"] is not False}
