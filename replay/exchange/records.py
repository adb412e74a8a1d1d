"""The venue's own record of orders and fills. Amounts are in units of 1e-8, and money is in currency."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from tapewise.replay.exchange.listing import MARGIN_ASSET
from tapewise.replay.source import UNITS
from tapewise.venue.messages import OrderType, Reason, Tif

State: TypeAlias = Literal["in_transit", "open", "filled", "canceled", "expired", "rejected"]
IncomeKind: TypeAlias = Literal["referral", "rebate", "transfer", "special_funding", "insurance"]


@dataclass(eq=False)
class ExchangeOrder:
    client_id: str
    symbol: str
    side: int
    price: int
    qty: int
    tif: Tif = Tif.GTC
    reduce_only: bool = False
    stop_type: OrderType | None = None  # a stop's price is its trigger
    has_triggered: bool = False
    tag: str = ""
    is_isolated: bool = False  # where each order names its margin mode
    is_foreign: bool = False
    order_id: int = 0
    state: State = "in_transit"
    reason: Reason = Reason.NONE
    created_ns: int = 0
    updated_ns: int = 0
    last_price: int = 0  # the market's, when it was sent
    filled: int = 0
    filled_value: float = 0.0
    fees: float = 0.0
    cancel_refusal: Reason | None = None
    was_acknowledged: bool = False  # its sender has been told that it was placed
    is_settlement: bool = False  # the venue made it, to close a position in a symbol that it delists
    is_canceled_if_crossing: bool = False  # how Bybit and OKX refuse a post-only order
    hidden_until: float = 0.0  # on the monotonic clock: no query finds it before then

    @property
    def is_market(self) -> bool:
        """A stop is one too."""
        return self.type != OrderType.LIMIT

    @property
    def type(self) -> OrderType:
        return self.stop_type or (OrderType.LIMIT if self.price else OrderType.MARKET)

    @property
    def limit_price(self) -> int:
        return 0 if self.stop_type else self.price

    @property
    def is_waiting(self) -> bool:
        """A stop that has not triggered. Some venues keep those apart from their orders."""
        return bool(self.stop_type) and not self.has_triggered

    @property
    def is_done(self) -> bool:
        return self.state not in ("in_transit", "open")

    @property
    def exists(self) -> bool:
        """An order that is refused in the reply itself leaves no trace in any stream or query."""
        was_canceled = self.is_canceled_if_crossing and self.reason == Reason.POST_ONLY_WOULD_CROSS
        return self.state != "rejected" or self.was_acknowledged or was_canceled

    @property
    def leaves(self) -> int:
        return 0 if self.is_done else self.qty - self.filled

    @property
    def leaves_value(self) -> float:
        return self.limit_price / UNITS * self.leaves / UNITS

    @property
    def average_price(self) -> float:
        return self.filled_value * UNITS / self.filled if self.filled else 0.0


class ExchangePosition(NamedTuple):
    qty: int = 0
    entry_price: float = 0.0
    realized: float = 0.0  # since the server started, before costs
    costs: float = 0.0  # fees and funding, likewise
    outlay: float = 0.0  # this position's fees, less what it has realized
    last_fill_id: int = -1

    @property
    def break_even_price(self) -> float:
        return self.entry_price + self.outlay * UNITS / self.qty if self.qty else 0.0


@dataclass(frozen=True)
class Fill:
    """Funding is kept as a fill too: its quantity is the position's size, and its fee the payment."""

    fill_id: int
    kind: Literal["trade", "liquidation", "funding"]
    order: ExchangeOrder
    ts_ns: int
    price: int
    qty: int
    fee: float
    is_maker: bool
    realized: float
    leaves: int
    holding: ExchangePosition  # after the fill, as is the wallet
    wallet: float
    fee_asset: str = MARGIN_ASSET
    tax: float = 0.0  # beside the fee
    mark: int = 0
    closed: int = 0  # how much of the quantity closed a position

    @property
    def symbol(self) -> str:
        return self.order.symbol

    @property
    def side(self) -> int:
        return self.order.side

    @property
    def value(self) -> float:
        return self.price / UNITS * self.qty / UNITS


@dataclass
class Income:
    """Money that moves with no fill and no funding time."""

    income_id: int
    kind: IncomeKind
    symbol: str  # may be empty
    ts_ns: int
    amount: float
    wallet: float  # after it
    hidden_until: float  # on the monotonic clock: no query lists it before then
    asset: str = MARGIN_ASSET
