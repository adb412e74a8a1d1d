"""What the account holds, whose it is, and what its working orders could make it hold."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any

from tapewise.service.portfolio.attribution import Attribution
from tapewise.service.portfolio.valuation import (
    MarkedPosition,
    Share,
    Valuation,
    add_fill,
    book_fill,
    equity_of,
    notional_of,
    revalue,
    total_notional,
)
from tapewise.strategies.host import StrategyHost
from tapewise.venue.compiler import copy_state
from tapewise.venue.engine.margin import initial_margin, worst_case_size
from tapewise.venue.engine.position import notional
from tapewise.venue.engine.state import Market
from tapewise.venue.messages import (
    BUY,
    SELL,
    Report,
    Request,
    Status,
    is_fill,
    is_final,
    is_stop,
    is_stop_loss,
)
from tapewise.venue.units import NEVER_NS, SCALE

_LIQUIDATION = Status.LIQUIDATION.value


class Portfolio:
    """It knows what the venue has reported. An order counts from its admission until its final report."""

    def __init__(self, wallet: float = 0.0) -> None:
        self.valuation = Valuation.allocate(positions=0)
        self.valuation.wallet, self.valuation.stops_due_ns = wallet, NEVER_NS
        self.positions: dict[int, MarkedPosition] = {}  # the account's, by symbol id
        self.shares: dict[StrategyHost, dict[int, Share]] = {}
        self.working: dict[int, Request] = {}  # each with the quantity that is left
        self.owners: dict[int, StrategyHost] = {}  # by order id, until the owner has its final report
        self.attribution = Attribution()
        self.next_order_id = 1
        self._unpriced: set[int] = set()  # at least those that are held and have no price

    @property
    def wallet(self) -> float:
        return self.valuation.wallet

    @property
    def has_stake(self) -> bool:
        return bool(self.working) or any(position.qty for position in self.positions.values())

    def wallet_of(self, symbol_id: int) -> float:
        """As the symbol's strategy knows it."""
        return self.attribution.wallet_of(symbol_id, self.wallet)

    def list_symbols(self, symbol_ids: Iterable[int]) -> None:
        listed = list(dict.fromkeys([*self.positions, *symbol_ids]))
        if len(listed) > len(self.positions):
            old, self.valuation = self.valuation, Valuation.allocate(positions=len(listed))
            copy_state(old, self.valuation)
            self.positions = dict(zip(listed, self.valuation.positions, strict=True))
            for symbol_id, position in self.positions.items():
                position.symbol_id, position.lowest_gain, position.highest_gain = (
                    symbol_id,
                    -math.inf,
                    math.inf,
                )

    def add_strategy(self, host: StrategyHost) -> None:
        """It gets the positions in its symbols that no other strategy trades."""
        own = {}
        for symbol_id in host.contexts:
            held = self.positions[symbol_id]
            own[symbol_id] = Share() if self.strategy_in(symbol_id) else Share(held.qty, held.entry_price)
        self.shares[host] = own

    def replace_strategy(self, old: StrategyHost, new: StrategyHost) -> None:
        self.shares[new] = self.shares.pop(old)
        self.owners.update({order_id: new for order_id, owner in self.owners.items() if owner is old})

    def strategy_in(self, symbol_id: int) -> StrategyHost | None:
        """The first, if several trade it."""
        return next((host for host, own in self.shares.items() if symbol_id in own), None)

    def orders_of(self, host: StrategyHost) -> list[Request]:
        """Also those in its symbols that are nobody's, such as an earlier run's."""
        return [
            order
            for order_id, order in self.working.items()
            if self.owners.get(order_id, host) is host and order.symbol_id in host.contexts
            if not order.is_protective
        ]

    def add_report(self, report: Report) -> float:
        """Return the PnL that it realises."""
        self.valuation.wallet = report.wallet
        realized = self._add_fill(report) if report.qty and is_fill(report) else 0.0
        if is_final(report):
            self.working.pop(report.order_id, None)
        return realized

    def set_position(self, symbol_id: int, qty: int, entry_price: float) -> None:
        """As the venue or a checkpoint has it, whatever the fills said."""
        position = self.positions[symbol_id]
        position.qty, position.entry_price = qty, entry_price
        self._revalue(position)
        if host := self.strategy_in(symbol_id):
            self.shares[host][symbol_id] = Share(qty, entry_price)

    def equity(self) -> float | None:
        """None while a position has no price."""
        if self._unpriced:
            self._unpriced = {
                i for i in self._unpriced if self.positions[i].qty and not self.positions[i].price
            }
        return None if self._unpriced else equity_of(self.valuation)

    def worst_case_position(self, symbol_id: int, side: int) -> int:
        """Toward `side`, if every order on that side filled. Below 0, it is still opposite."""
        held = side * self.positions[symbol_id].qty
        return held + sum(o.qty for o in self._orders(symbol_id, side)) if self.working else held

    def offered(self, symbol_id: int) -> int:
        """What all sales but the protective ones tie up, on spot."""
        sales = (o for o in self.working.values() if o.symbol_id == symbol_id and o.side == SELL)
        return sum(order.qty for order in sales if not order.is_protective)

    def worst_case_notional(self, new_order: Request, symbol_ids: Collection[int] | None = None) -> float:
        """Over these symbols, or else all, each at the larger of its two worst cases."""
        ordered: dict[int, list[int]] = {}  # by symbol: the highest price, and the quantities bought and sold
        for _, symbol_id, side, price, qty, *_ in filterfalse(
            is_stop_loss, (new_order, *self.working.values())
        ):
            if symbol_ids is None or symbol_id in symbol_ids:
                sums = ordered.setdefault(symbol_id, [0, 0, 0])
                sums[0] = max(sums[0], price)
                sums[1 if side == BUY else 2] += qty
        if symbol_ids is None:
            total = total_notional(self.valuation)
        else:
            total = sum(notional_of(self.positions[i]) for i in symbol_ids)
        for symbol_id, (highest, buys, sells) in ordered.items():
            position = self.positions[symbol_id]
            qty, price = position.qty, position.price or round(position.entry_price * SCALE)
            total = (
                total
                - notional(price, abs(qty))
                + notional(max(price, highest), max(buys + qty, sells - qty))
            )
        return total

    def adding_risk(self, symbol_id: int) -> Iterator[Request]:
        """The working orders that could do more than close the position. The oldest keep their place."""
        for side in (BUY, SELL):
            position = side * self.positions[symbol_id].qty
            for order in self._orders(symbol_id, side):
                if position + order.qty > 0:
                    yield order
                else:
                    position += order.qty

    def initial_margin(self, markets: Iterable[Market], marks: Mapping[int, int]) -> float:
        """What the venue's rule asks for the positions and the working orders. `markets` has the brackets."""
        total = 0.0
        for market in markets:
            position = self.positions[symbol_id := market.symbol_id]
            buys, sells = (
                sum(o.qty for o in self._orders(symbol_id, side) if not (o.reduce_only or is_stop(o.type)))
                for side in (BUY, SELL)
            )
            price = marks[symbol_id] / SCALE or position.entry_price
            total += initial_margin(market, worst_case_size(position.qty, buys, sells) * price)
        return total

    def snapshot(self) -> dict[str, Any]:
        return {
            "next_order_id": self.next_order_id,
            "owned": by_first_symbol(self.owners),
            "totals": [
                vars(own) | {"fills_digest": own.fills_digest.hex()}
                for own in self.attribution.by_name.values()
            ],
            "wallet": self.wallet,
            "stakes": {i: (p.qty, p.entry_price, p.price, p.seen_ns) for i, p in self.positions.items()},
            "working": list(self.working.values()),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.next_order_id, self.valuation.wallet = state["next_order_id"], state["wallet"]
        self.owners = self.hosts_by_order(state["owned"])
        for saved in state["totals"]:
            own = self.attribution.by_name[saved["name"]]
            vars(own).update({name: saved[name] for name in vars(own)})
            own.fills_digest = bytes.fromhex(saved["fills_digest"])
            self.attribution.assign(own, [i for i, each in self.attribution.by_symbol.items() if each is own])
        self.working = {order[0]: Request(*order) for order in state["working"]}
        for symbol_id, (qty, entry_price, price, seen_ns) in state["stakes"].items():
            if position := self.positions.get(symbol_id):
                position.price, position.seen_ns = price, seen_ns
                self.set_position(symbol_id, qty, entry_price)

    def hosts_by_order(self, symbol_ids: Mapping[int, int | None]) -> dict[int, StrategyHost]:
        """What `by_first_symbol` gave. None stands for the only strategy."""
        return {
            order_id: next(host for host in self.shares if symbol_id is None or symbol_id in host.contexts)
            for order_id, symbol_id in symbol_ids.items()
        }

    def _add_fill(self, fill: Report) -> float:
        status, _, order_id, symbol_id, side, price, qty, leaves, *_ = fill
        if symbol_id not in self.positions:
            self.list_symbols([symbol_id])
        realized = book_fill(self.valuation, position := self.positions[symbol_id], side, price, qty)
        if not position.price:
            self._unpriced.add(symbol_id)
        if leaves and (order := self.working.get(order_id)):
            self.working[order_id] = order._replace(qty=leaves)
        if status == _LIQUIDATION:
            for own in self.shares.values():
                own.update((i, Share()) for i in own.keys() & {symbol_id})
        elif owner := self.owners.get(order_id) or self.strategy_in(symbol_id):
            add_fill(self.shares[owner][symbol_id], side, price, qty)
        return realized

    def _revalue(self, position: MarkedPosition) -> None:
        revalue(self.valuation, position)
        if not position.price:
            self._unpriced.add(position.symbol_id)

    def _orders(self, symbol_id: int, side: int) -> Iterator[Request]:
        own = (o for o in self.working.values() if o.symbol_id == symbol_id and o.side == side)
        return filterfalse(is_stop_loss, own)


def by_first_symbol(hosts: Mapping[int, StrategyHost]) -> dict[int, int]:
    """For a checkpoint, where a strategy goes by its first symbol."""
    return {order_id: host.first_symbol_id for order_id, host in hosts.items()}
