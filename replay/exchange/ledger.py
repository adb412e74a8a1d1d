"""Turns the simulated venue's reports into the orders and fills that an exchange remembers."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from types import SimpleNamespace
from typing import Any, Literal

from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing
from tapewise.replay.exchange.records import ExchangeOrder, ExchangePosition, Fill, Income, IncomeKind, State
from tapewise.venue.engine.fees import round_money
from tapewise.venue.engine.position import apply_fill, notional
from tapewise.venue.errors import InputError
from tapewise.venue.messages import BUY, SELL, Reason, Report, Status, Tif
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import MS_NS, SCALE

MAX_RECORDS = 200_000
FEE_ASSET, FEE_ASSET_PRICE = "BNB", 600.0
_STATES: dict[int, State] = {
    Status.ACCEPTED: "open",
    Status.CANCELED: "canceled",
    Status.EXPIRED: "expired",
    Status.REJECTED: "rejected",
}


class ExchangeLedger:
    def __init__(self, simulator: Simulator, listings: Iterable[Listing]) -> None:
        self.orders: dict[int, ExchangeOrder] = {}
        self.working: dict[int, ExchangeOrder] = {}
        self.fills: deque[Fill] = deque(maxlen=MAX_RECORDS)
        self.incomes: deque[Income] = deque(maxlen=MAX_RECORDS)
        self.listeners: list[Callable[[ExchangeOrder, Fill | None], None]] = []
        self.income_listeners: list[Callable[[Income], None]] = []
        self.reports_published = 0
        self.fee_asset_balance = 0.0
        self.fills_to_pay_in_fee_asset = 0
        self.tax_rate = 0.0  # of each fee
        self._simulator = simulator
        self._listings = {listing.name: listing for listing in listings}
        self._names = {listing.symbol_id: name for name, listing in self._listings.items()}
        self.holdings = dict.fromkeys(self._names.values(), ExchangePosition())
        self._by_client_id: dict[str, ExchangeOrder] = {}
        self._ended: deque[ExchangeOrder] = deque()
        # From the clock, or a client would take a restarted server's orders and fills for ones that it knows.
        first_id = time.time_ns() // 1_000
        self._order_ids, self._fill_ids = count(first_id), count(first_id)
        self._refunded = 0.0

    def admit(self, order: ExchangeOrder, ts_ns: int) -> ExchangeOrder:
        order.order_id, order.created_ns, order.updated_ns = next(self._order_ids), ts_ns, ts_ns
        self.orders[order.order_id] = self.working[order.order_id] = order
        if order.client_id:
            self._by_client_id[order.client_id] = order
        return order

    def working_in(self, symbol: str | None) -> list[ExchangeOrder]:
        """With no symbol, in all."""
        return [order for order in self.working.values() if symbol in (None, order.symbol)]

    def latest_with(self, client_id: str) -> ExchangeOrder | None:
        return self._by_client_id.get(client_id)

    def visible(self, orders: Iterable[ExchangeOrder | None], symbol: str | None) -> Iterator[ExchangeOrder]:
        """Those that a query finds."""
        now = time.monotonic()
        for order in orders:
            if order and order.exists and symbol in (None, order.symbol) and order.hidden_until <= now:
                yield order

    def recently_ended(self, most: int) -> list[ExchangeOrder]:
        return list(islice(reversed(self._ended), most))

    def add_income(self, kind: IncomeKind, symbol: str, amount: float, ts_ns: int, late_s: float) -> None:
        self._pay_in(amount)
        self._note_income(kind, symbol, amount, ts_ns, late_s)

    def add_coins(self, listing: Listing, qty: int, ts_ns: int) -> None:
        """On spot. Below zero, they are withdrawn."""
        market = self._simulator.market(listing.symbol_id)
        if market.position.qty + qty < 0:
            raise InputError(f"the account has not so many {listing.base} to withdraw")
        self._move_coins(listing.name, qty, market.mark)
        self._note_income("transfer", "", qty / SCALE, ts_ns, 0.0, listing.base)

    def listed_money(self) -> tuple[list[Fill], list[Income]]:
        """The fills and the incomes that a query of the wallet's history finds."""
        now = time.monotonic()
        fills = [fill for fill in self.fills if fill.kind != "funding" or fill.order.hidden_until <= now]
        return fills, [income for income in self.incomes if income.hidden_until <= now]

    def settle(self, listing: Listing, ts_ns: int) -> None:
        """Close its position at the mark, for no fee."""
        market, account = self._simulator.market(listing.symbol_id), self._simulator.venue.account
        if held := market.position.qty:
            deal = SELL if held > 0 else BUY, market.mark, abs(held)
            account.wallet += apply_fill(market.position, *deal)
            market.isolated_margin = 0.0
            head, self._refunded = (Status.LIQUIDATION, ts_ns, 0, listing.symbol_id), 0.0
            report = Report(*head, *deal, 0, False, Reason.LIQUIDATION, 0.0, account.wallet)
            self._force(report, is_settlement=True)

    def take_reports(self) -> None:
        simulator = self._simulator
        reports, simulator.reports = simulator.reports, []
        simulator.forget_fills()
        self._refunded = 0.0
        for report in reports:
            if report.order_id:
                self._on_order_report(self.orders.get(report.order_id), report)
            elif report.symbol_id in self._names and report.qty:
                self._on_account_report(report)

    def _note_income(
        self,
        kind: IncomeKind,
        symbol: str,
        amount: float,
        ts_ns: int,
        late_s: float,
        asset: str = MARGIN_ASSET,
    ) -> None:
        # Each has a time of its own, even while the tape stands still.
        ts_ns = max([ts_ns, *(rows[-1].ts_ns for rows in (self.incomes, self.fills) if rows)]) + MS_NS
        facts = kind, symbol, ts_ns, amount, self._simulator.venue.account.wallet, time.monotonic() + late_s
        self.incomes.append(Income(next(self._fill_ids), *facts, asset))
        for listener in self.income_listeners:
            listener(self.incomes[-1])

    def _pay_in(self, amount: float) -> None:
        venue = self._simulator.venue
        venue.account.wallet += amount
        venue.account.cash += amount * venue.model.is_spot

    def _move_coins(self, symbol: str, qty: int, price: int) -> None:
        position = self._simulator.market(self._listings[symbol].symbol_id).position
        gain = apply_fill(position, BUY if qty > 0 else SELL, price, abs(qty)) if qty else 0.0
        self._simulator.venue.account.wallet += gain + notional(price, qty)

    def _on_order_report(self, order: ExchangeOrder | None, report: Report) -> None:
        if order is None:
            return
        order.has_triggered |= report.status in (Status.FILL, Status.EXPIRED) and bool(order.stop_type)
        if report.status == Status.CANCEL_REJECTED:
            order.cancel_refusal = Reason(report.reason)
        elif report.status == Status.FILL:
            self._publish(order, self._fill("trade", order, report))
        else:
            order.reason, order.updated_ns = Reason(report.reason), report.ts_ns
            order.state = _STATES[report.status]
            self._publish(order, None)

    def _on_account_report(self, report: Report) -> None:
        if report.status == Status.LIQUIDATION:
            self._force(report, is_settlement=False)
        else:
            symbol, side = self._names[report.symbol_id], BUY if report.qty > 0 else SELL
            order = ExchangeOrder("", symbol, side, 0, 0, order_id=next(self._order_ids))
            self._publish(order, self._record("funding", order, report, report.paid, MARGIN_ASSET))

    def _force(self, report: Report, is_settlement: bool) -> None:
        terms = self._names[report.symbol_id], report.side, report.price, report.qty, Tif.IOC
        order = ExchangeOrder("", *terms, is_foreign=True, is_settlement=is_settlement)
        self.admit(order, report.ts_ns).reason = Reason.LIQUIDATION
        self._publish(order, self._fill("liquidation", order, report))

    def _fill(self, kind: Literal["trade", "liquidation"], order: ExchangeOrder, report: Report) -> Fill:
        fee, asset, coins = report.paid, MARGIN_ASSET, 0
        if self._simulator.venue.model.is_spot:  # a report counts the coins that came in, after the fee
            coins = order.leaves - report.leaves - report.qty
            report = report._replace(qty=report.qty + coins)
        if kind == "trade" and self.fills_to_pay_in_fee_asset:
            fee, asset = self._pay_in_fee_asset(report, coins), FEE_ASSET
        elif coins:
            fee, asset = coins / SCALE, self._listings[order.symbol].base
        tax = round_money(report.paid * self.tax_rate)
        self._pay_in(-tax)
        self._refunded -= tax
        fill = self._record(kind, order, report, fee, asset, tax)
        order.filled += fill.qty
        order.filled_value += fill.value
        order.fees += report.paid
        order.state, order.updated_ns = "open" if report.leaves else "filled", report.ts_ns
        return fill

    def _pay_in_fee_asset(self, report: Report, coins: int) -> float:
        """What the simulated venue took for it is given back."""
        self.fills_to_pay_in_fee_asset -= 1
        if coins:
            self._move_coins(self._names[report.symbol_id], coins, report.price)
        else:
            self._pay_in(report.paid)
        self._refunded += report.paid  # the reports already collected do not know
        paid = round_money(report.paid / FEE_ASSET_PRICE)
        self.fee_asset_balance -= paid
        return paid

    def _record(
        self,
        kind: Literal["trade", "liquidation", "funding"],
        order: ExchangeOrder,
        report: Report,
        fee: float,
        asset: str,
        tax: float = 0.0,
    ) -> Fill:
        before, fill_id = self.holdings[order.symbol], next(self._fill_ids)
        position: Any = SimpleNamespace(qty=before.qty, entry_price=before.entry_price)
        realized, closed, outlay, paid = 0.0, 0, before.outlay, report.paid + tax
        if kind != "funding":
            realized = apply_fill(position, report.side, report.price, report.qty)
            closed = min(report.qty, max(-report.side * before.qty, 0))
            is_new = closed == abs(before.qty)
            outlay = paid * abs(position.qty) / report.qty if is_new else outlay + paid - realized
        totals = before.realized + realized, before.costs + paid, outlay
        self.holdings[order.symbol] = ExchangePosition(position.qty, position.entry_price, *totals, fill_id)
        fill = Fill(
            fill_id=fill_id,
            kind=kind,
            order=order,
            ts_ns=report.ts_ns,
            price=report.price,
            qty=abs(report.qty),
            fee=fee,
            fee_asset=asset,
            tax=tax,
            is_maker=bool(report.is_maker),
            realized=realized,
            leaves=report.leaves,
            holding=self.holdings[order.symbol],
            wallet=report.wallet + self._refunded,
            mark=self._simulator.market(report.symbol_id).mark,
            closed=closed,
        )
        self.fills.append(fill)
        return fill

    def _publish(self, order: ExchangeOrder, fill: Fill | None) -> None:
        if order.is_done and order.order_id in self.working:
            self._retire(order)
        if order.exists:
            self.reports_published += 1
            for listener in self.listeners:
                listener(order, fill)

    def _retire(self, order: ExchangeOrder) -> None:
        self._ended.append(self.working.pop(order.order_id))
        if len(self._ended) > MAX_RECORDS:
            oldest = self.orders.pop(self._ended.popleft().order_id)
            if self._by_client_id.get(oldest.client_id) is oldest:
                del self._by_client_id[oldest.client_id]
