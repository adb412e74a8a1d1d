"""The order that the execute task is given: one real one, or a series to be judged on."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field

from tapewise.strategies.engine.decoding import limit_price
from tapewise.strategies.engine.parent import deadline_ns
from tapewise.strategies.engine.state import Parent, SymbolState
from tapewise.strategies.tasks.kinds import Amount, ExecuteTask, Task
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import amount, quantity, share, span
from tapewise.venue.instruments import Instrument, step_units
from tapewise.venue.messages import BUY, SELL, SIDE_NAMES
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import SCALE, SECOND_NS, duration_ns
from tapewise.venue.validation import Settings

LARGE_SHARE = 0.1  # of the volume
_BPS = 10_000


def _in_ns(within: str | float | timedelta | None) -> str | None:
    return None if within is None else f"{duration_ns(within, 'it')}ns"


class ParentOrder(Settings):
    """`within` is by default the bundle's. A limit price and a cap on its share of volume outrank it."""

    side: Annotated[Literal["buy", "sell"], BeforeValidator(lambda side: str(side).lower())]
    quantity: Amount
    within: Annotated[str | float | timedelta | None, AfterValidator(_in_ns)] = None
    limit_price: Amount | None = None
    max_volume_share: float | None = Field(default=None, gt=0, le=1)

    def _write(self, symbol: SymbolState) -> None:
        parent, rules = symbol.parent[0], symbol.rules
        parent.side, parent.qty = BUY if self.side == "buy" else SELL, round(self.quantity * SCALE)
        parent.within_ns = self._within_ns or parent.within_ns
        parent.max_volume_share = self.max_volume_share or 0.0
        if self.limit_price:
            parent.limit_price = limit_price(round(self.limit_price * SCALE), parent.side, rules.tick)

    @property
    def _within_ns(self) -> int:
        return int(str(self.within or 0).removesuffix("ns"))


@dataclass(frozen=True)
class OrderSeries:
    """Orders of the task's usual size for as long as the tape lasts, on alternate sides."""

    first_side: int = BUY
    delay_ns: int = 0

    def _write(self, symbol: SymbolState) -> None:
        parent = symbol.parent[0]
        parent.side, parent.series.repeats, parent.series.delay_ns = self.first_side, True, self.delay_ns


Orders: TypeAlias = ParentOrder | OrderSeries


def rehearsal_of(task: Task) -> OrderSeries | None:
    """What a run over a whole tape gives this task to work on."""
    return OrderSeries() if task.duration_ns else None


def check_order_for(task: Task, order: Orders | None) -> None:
    if order and not task.duration_ns:
        raise InputError(
            f"a parent order needs a bundle of --task execute, and this one's task is {task.name}"
        )
    if task.duration_ns and not order:
        raise InputError(
            "this policy works a parent order, and has been given none: use `tapewise execute`, "
            "or bundle.policy(order=ParentOrder(...))"
        )


def within_ns_of(order: ParentOrder) -> int:
    """0 if it is left to the bundle."""
    return order._within_ns


def check_size(name: str, size: float, rules: Instrument, price: float | None = None) -> None:
    """Of an order that must be possible."""
    units, symbol = round(size * SCALE), rules.name or "the symbol"
    if units % step_units(rules.lot_size, "lot_size"):
        raise InputError(
            f"{name} {quantity(size)} is no whole number of lots: {symbol} trades in lots of "
            f"{quantity(rules.lot_size or 0)}"
        )
    if price and not meets_minimum(round(price * SCALE), units, rules.min_notional or 0.0):
        raise InputError(
            f"{name} {quantity(size)} is worth {amount(size * price, '')}, and the venue's smallest order in "
            f"{symbol} is {amount(rules.min_notional or 0, '')}"
        )


def most_value(profile: VenueProfile, equity: float) -> float:
    """Of a position that the account can open."""
    return equity * (1 if profile.market == "spot" else profile.leverage)


def check_margin(size: float, price: float, profile: VenueProfile, equity: float) -> None:
    if size * price > (most := most_value(profile, equity)):
        raise InputError(
            f"a quantity of {quantity(size)} is worth {amount(size * price, '')}, and an account of "
            f"{amount(equity, '')} can hold {amount(most, '')}. Raise --equity"
        )


def check_deadline(within_ns: int, tape_ns: int) -> None:
    if within_ns > tape_ns:
        raise InputError(
            f"the deadline lies past the tape's end: the order has {span(within_ns)}, and the tape "
            f"{span(tape_ns)}. Use a longer tape, or a shorter --within"
        )


def size_caution(volume_share: float) -> str | None:
    if volume_share <= LARGE_SHARE:
        return None
    part = share(volume_share) + " of" if volume_share <= 1 else f"{volume_share:,.1f} times"
    return (
        f"the order is {part} the volume in its time. A real market would move away from it, and a tape does "
        "not: expect a higher cost than is simulated, or give it longer"
    )


def cautions_for(order: ParentOrder, task: ExecuteTask) -> list[str]:
    """On an order that is unlike those which a policy was trained on."""
    cautions, within_ns = [], order._within_ns or task.within_ns
    if not task.least_quantity <= order.quantity <= task.most_quantity:
        cautions.append(
            f"the policy was trained on quantities from {quantity(task.least_quantity)} to "
            f"{quantity(task.most_quantity)}, and not on {quantity(order.quantity)}"
        )
    if not 1 / 4 <= within_ns / task.within_ns <= 4:
        cautions.append(
            f"the policy was trained on orders of {span(task.within_ns)}, and not of {span(within_ns)}"
        )
    return cautions


def progress_of(parent: Parent) -> dict[str, Any]:
    """The costs are of what has filled, against the mid at its arrival. They are None until then."""
    progress = parent.progress
    filled, mid = progress.filled / SCALE, progress.arrival_mid / SCALE
    fee_bps = _BPS * progress.fees / (filled * mid) if filled and mid else None
    price_bps = _BPS * parent.side * (progress.paid / (filled * mid) - 1) if filled and mid else 0.0
    return {
        "side": SIDE_NAMES[parent.side],
        "quantity": parent.qty / SCALE,
        "within_seconds": parent.within_ns / SECOND_NS,
        "filled": filled,
        "remaining": max(parent.qty - progress.filled, 0) / SCALE,
        "is_done": progress.is_done,
        "arrival_ts_ns": progress.arrived_ns or None,
        "deadline_ts_ns": deadline_ns(parent) if mid else None,
        "seconds_left": max(deadline_ns(parent) - parent.now_ns, 0) / SECOND_NS if mid else None,
        "arrival_mid": mid or None,
        "average_price": progress.paid / filled if filled else None,
        "shortfall_bps": None if fee_bps is None else price_bps + fee_bps,
        "fee_bps": fee_bps,
        "maker_share": progress.filled_as_maker / progress.filled if filled else None,
        "volume_share": progress.filled / progress.volume if progress.volume else None,
    }
