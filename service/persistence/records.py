"""The journal's rows. `market` is the venue's own name for a symbol; prices and quantities are in 1e-8."""

import secrets
from dataclasses import dataclass, field
from enum import StrEnum, auto

from tapewise.service.persistence.lifecycle import WORKING, State, Step
from tapewise.venue.messages import OrderType, Reason, Request, can_rest, is_stop

_TEXTS = "market", "entry_id", "currency", "client_id", "venue_id", "child_id", "label"
_LARGEST = 2**63


@dataclass
class OrderRecord:
    client_id: str
    order_id: int
    market: str
    side: int
    price: int
    qty: int
    tif: int
    reduce_only: bool
    created_ns: int
    state: str = State.SENDING
    venue_id: str | None = None
    filled: int = 0
    type: int = OrderType.LIMIT
    is_protective: bool = False
    child_id: str | None = None  # the venue's id of the order that a stop has triggered

    @property
    def is_stop(self) -> bool:
        return is_stop(self.type)

    @property
    def is_working(self) -> bool:
        return self.state in WORKING

    @property
    def can_rest(self) -> bool:
        return can_rest(self.type, self.tif)

    def remainder(self, symbol_id: int) -> Request:
        terms = self.side, self.price, self.qty - self.filled, self.tif, bool(self.reduce_only), self.type
        return Request(self.order_id, symbol_id, *terms, bool(self.is_protective))


class ExecutionKind(StrEnum):
    FILL = auto()
    LIQUIDATION = auto()  # any fill that the venue forced
    FUNDING = auto()
    REBATE = auto()  # of fees, or for a referral
    CHARGE = auto()  # such as interest, or the insurance fund's fee
    TRANSFER = auto()  # money that this run's trading neither won nor lost
    UNEXPLAINED = auto()  # what it took to make the wallet the venue's. It counts as a transfer


@dataclass(frozen=True)
class Execution:
    """Something that moved the position or the wallet. Its market and id tell it from every other."""

    market: str
    entry_id: str
    kind: str
    ts_ns: int
    paid: float
    currency: str
    side: int = 0
    price: int = 0
    qty: int = 0
    is_maker: bool = False
    venue_id: str | None = None  # the order's
    client_id: str | None = None
    value: float | None = None  # `paid` in the account's currency. A live ledger sets it if need be
    label: str = ""  # the venue's word for a payment


@dataclass
class PositionRecord:
    market: str
    since_ns: int  # entries up to this time are older than the journal
    cursor: str | None  # how far the venue's list of fills has been read
    qty: int = 0
    entry_price: float = 0.0
    reserved: int = 0  # on spot, the coins of the account that are not this run's
    strategy: str | None = None  # whose totals its fills count for


@dataclass
class Account:
    venue: str
    currency: str
    wallet: float | None = None
    first_order_id: int = 0  # of the latest start
    tag: str = field(default_factory=lambda: secrets.token_hex(4))  # in every client id of this journal
    since_ns: int = 0  # payments up to this time are older than the journal
    income_ns: int = 0  # how far the venue's list of payments has been read


@dataclass(frozen=True)
class Controls:
    """What the operator has ordered."""

    is_paused: bool = False
    is_flattening: bool = False


@dataclass(frozen=True)
class Note:
    ts_ns: int
    text: str


@dataclass
class RunRecord:
    """What the journal is the journal of."""

    is_live: bool
    title: str
    identity: str  # JSON: the settings that must not change under a paper run
    profile: str  # JSON: the venue that is simulated, or that the twin assumes


@dataclass(frozen=True)
class ParentRecord:
    """The one parent order of an `execute`. What has filled is not here: the journal's fills tell."""

    terms: str  # JSON
    arrived_ns: int = 0
    arrival_mid: int = 0
    volume: float = 0.0
    is_done: bool = False


@dataclass(frozen=True)
class Checkpoint:
    summary: str  # JSON
    state: bytes


@dataclass(frozen=True)
class PackedDecisions:
    end_byte: int  # of all that the run has written, which is how the oldest are found and deleted
    content: bytes


@dataclass
class Sample:
    ts_ns: int
    equity: float
    fees: float
    funding: float
    twin_gap: float  # live PnL less the twin's
    transfers: float = 0.0  # how much of the equity was paid in


@dataclass
class Comparison:
    """One order, live and in the twin. Prices are means over its fills, in currency; 0 with no fill."""

    order_id: int
    ts_ns: int  # of the latest market event when it was sent
    symbol: str
    side: int
    quantity: float
    live_quantity: float = 0.0
    twin_quantity: float = 0.0
    live_price: float = 0.0
    twin_price: float = 0.0
    hindsight_price: float = 0.0  # the twin's, had it known the real latency. Only for orders that take
    live_latency_ms: float | None = None
    twin_latency_ms: float | None = None
    pnl_gap: float = 0.0  # live less twin, after fees, at the price when both had ended


@dataclass(frozen=True)
class OrderStatusReport:
    """What a venue says of an order. It is not stored."""

    market: str
    client_id: str
    venue_id: str
    step: Step
    filled: int = 0
    ts_ns: int = 0
    reason: Reason = Reason.NONE
    is_forced: bool = False  # the venue made it, to liquidate, deleverage or settle
    side: int = 0  # its terms, where a list of open orders gives them
    price: int = 0
    qty: int = 0
    is_of_stop: bool = False  # then the price is its trigger
    child_id: str | None = None  # of the order that a stop has triggered


def check_news(news: Execution | OrderStatusReport) -> None:
    """Before any of it is booked, so that nonsense from a venue cannot leave the account half changed."""
    for name, value in vars(news).items():
        if name in _TEXTS:
            is_sound = value is None or (isinstance(value, str) and value.isprintable())
        else:
            is_sound = (
                value is None
                or name in ("kind", "step")
                or (isinstance(value, int | float) and abs(value) < _LARGEST)
            )
        if not is_sound or (name in ("price", "qty", "filled") and value < 0):
            raise ValueError(f"the venue sent an impossible {name}")
