"""What an account holds, and what its working orders could make it hold."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, cast

from tapewise.venue.engine.position import Position, apply_fill, notional, unrealized_pnl
from tapewise.venue.messages import BUY, SELL, Report, Request, is_fill, is_final
from tapewise.venue.units import SCALE


class Held(Protocol):
    qty: int
    entry_price: float


def add_fill(held: Held, side: int, price: int, qty: int) -> float:
    """The engine's rule, on a plain object. Return the PnL that the fill realises."""
    return apply_fill(cast(Position, held), side, price, qty)


@dataclass(slots=True)
class Stake:
    """One symbol."""

    qty: int = 0
    entry_price: float = 0.0
    price: int = 0  # the latest trade or mark; 0 before the first
    seen_ns: int = 0


class Exposure:
    """An order counts from the moment that it is let through until its final report."""

    def __init__(self, wallet: float) -> None:
        self.wallet = wallet
        self.paid_elsewhere = 0.0  # costs that came out of another currency, which equity must bear too
        self.stakes: defaultdict[int, Stake] = defaultdict(Stake)
        self.working: dict[int, Request] = {}  # each with the quantity that is left
        self.changed: set[int] = set()  # whoever changes a stake names its symbol here
        self._gains: defaultdict[int, int] = defaultdict(int)  # in 1e-8, so that their running sum is exact
        self._total_gain = 0
        self._unpriced: set[int] = set()

    def add_report(self, report: Report) -> None:
        self.wallet = report.wallet
        if report.qty and is_fill(report):
            add_fill(self.stakes[report.symbol_id], report.side, report.price, report.qty)
            self.changed.add(report.symbol_id)
            if report.leaves and (order := self.working.get(report.order_id)):
                self.working[report.order_id] = order._replace(qty=report.leaves)
        if is_final(report):
            self.working.pop(report.order_id, None)

    def set_position(self, symbol_id: int, qty: int, entry_price: float) -> None:
        stake = self.stakes[symbol_id]
        stake.qty, stake.entry_price = qty, entry_price
        self.changed.add(symbol_id)

    def reach(self, symbol_id: int, side: int) -> int:
        """The position toward `side` if every order on that side filled. Below 0, it is still opposite."""
        held = side * self.stakes[symbol_id].qty
        return held + sum(o.qty for o in self._orders(symbol_id, side)) if self.working else held

    def worst_notional(self, new_order: Request) -> float:
        """Over all symbols, each at the larger of its two reaches."""
        orders, total = (new_order, *self.working.values()), 0.0
        ordered = {order.symbol_id for order in orders}
        for symbol_id, stake in self.stakes.items():
            price, size = stake.price or round(stake.entry_price * SCALE), abs(stake.qty)
            if symbol_id in ordered:
                own = [order for order in orders if order.symbol_id == symbol_id]
                price = max(price, *(order.price for order in own))
                size = max(
                    side * stake.qty + sum(o.qty for o in own if o.side == side) for side in (BUY, SELL)
                )
            if size:
                total += notional(price, size)
        return total

    def equity(self) -> float | None:
        """None while a position has no price."""
        while self.changed:
            stake = self.stakes[symbol_id := self.changed.pop()]
            gain = round(unrealized_pnl(stake, stake.price) * SCALE)  # type: ignore[arg-type]
            self._total_gain += gain - self._gains[symbol_id]
            self._gains[symbol_id] = gain
            if stake.qty and not stake.price:
                self._unpriced.add(symbol_id)
            elif self._unpriced:
                self._unpriced.discard(symbol_id)
        return None if self._unpriced else self.wallet - self.paid_elsewhere + self._total_gain / SCALE

    def adding_risk(self, symbol_id: int) -> Iterator[Request]:
        """The working orders that could do more than close the position. The oldest keep their place."""
        for side in (BUY, SELL):
            reach = side * self.stakes[symbol_id].qty
            for order in self._orders(symbol_id, side):
                if reach + order.qty > 0:
                    yield order
                else:
                    reach += order.qty

    def _orders(self, symbol_id: int, side: int) -> Iterator[Request]:
        return (o for o in self.working.values() if o.symbol_id == symbol_id and o.side == side)
