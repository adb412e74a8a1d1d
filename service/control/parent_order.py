"""Sees one parent order through a run: its checks, its row in the journal, its progress and its end."""

import math
from collections.abc import Iterator
from typing import Any

import structlog

from tapewise.service.data.source import Source
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Execution, ExecutionKind, ParentRecord
from tapewise.service.risk.limits import position_limit
from tapewise.service.system.topics import Topic
from tapewise.strategies.engine.executing import MAX_LATE_TRIES
from tapewise.strategies.engine.parent import time_left_share
from tapewise.strategies.policy import settings_of
from tapewise.strategies.tasks.kinds import ExecuteTask
from tapewise.strategies.tasks.parent_order import (
    ParentOrder,
    cautions_for,
    check_deadline,
    check_margin,
    check_size,
    progress_of,
    size_caution,
)
from tapewise.venue.engine.position import notional
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.formatting import amount, basis_points, quantity
from tapewise.venue.units import SCALE

_REPORTS = 10  # of its progress, in the log
_SETTLED_SHARE = 0.2  # of its time, after which the volume so far says something of the rest

_log = structlog.get_logger()


class ParentOrderControl:
    def __init__(
        self, order: ParentOrder, engine: Engine, broker: VenueBroker, source: Source, journal: Journal | None
    ) -> None:
        """It refuses a journal that has traded for anything else."""
        self.ended: Topic[()] = Topic()
        self.notes: Topic[str] = Topic()
        self._order, self._engine, self._broker, self._source = order, engine, broker, source
        self._journal, self._row = journal, ParentRecord(order.model_dump_json())
        self._cautions: list[str] = []
        self._is_priced = self._has_ended = self._is_volume_judged = False
        self._reported = 0
        if broker.is_spot and order.side == "sell":
            raise InputError("on spot a run sells only what it has bought, so `execute` can only buy there")
        if journal:
            self._claim(journal)

    def start(self) -> None:
        """Just as the strategy has joined: then each fill is either in the journal, or yet to be reported."""
        [host], limits = self._engine.hosts, self._broker.risk.limits
        [self._instrument], self._symbol = host.instruments, host.trader.symbols[0]
        self._parent = parent = self._symbol.parent[0]
        parent.max_child_value = limits.max_order_notional or 0.0
        if self._journal:
            self._recall(self._journal)
        if (tape_ns := self._source.duration_ns(self._instrument.symbol_id)) is not None:
            check_deadline(parent.within_ns, tape_ns)
        if not parent.progress.is_done and self._final_position() > position_limit(limits, self._instrument):
            size = quantity(self._final_position() / SCALE)
            raise InputError(f"the order would take the position to {size}, past the limit max_position")
        if (settings := settings_of(host.strategy)) and isinstance(settings.task, ExecuteTask):
            for caution in cautions_for(self._order, settings.task):
                self._warn(caution)
        bus = self._engine.bus
        bus.orders.subscribe(lambda _: self._keep_arrival())
        bus.dispatched.subscribe(lambda _: self._follow())
        # A resumed run ticks before it has started. An order that is done must not end it there.
        bus.started.subscribe(lambda: bus.ticks.subscribe(self._follow))
        bus.started.subscribe(self._follow)

    def check_price(self, batch: Batch) -> None:
        """Before the first trade is dispatched, and so before anything is sent."""
        if self._is_priced or self._parent.progress.arrival_mid:
            return
        events, order = batch.events, self._order
        trades = events[
            (events["kind"] == Kind.TRADE.value) & (events["symbol_id"] == self._symbol.symbol_id)
        ]
        if not len(trades):
            return
        self._is_priced, price, limits = True, int(trades["price"][0]) / SCALE, self._broker.risk.limits
        check_size("the quantity", order.quantity, self._instrument, price)
        if not self._broker.is_live:
            blueprint = self._broker.simulator.blueprint
            check_margin(order.quantity, price, blueprint.profile, blueprint.equity)
        if (worth := self._final_position() / SCALE * price) > (limits.max_notional or math.inf):
            raise InputError(
                f"the order would take the position to {amount(worth, '')}, past the limit max_notional"
            )
        if order.limit_price and self._parent.side * (price - order.limit_price) > 0:
            self._warn(f"the market is at {price:,.10g}, beyond the limit price, so the order may never fill")

    def defer_row(self) -> None:
        """For the checkpoint that is being written."""
        assert self._journal
        self._journal.deferred.append(self._current_row())

    def figures(self) -> dict[str, Any]:
        figures = progress_of(self._parent)
        return figures | {"ending": self._ending(), "warnings": list(self._warnings(figures))}

    def _claim(self, journal: Journal) -> None:
        stored = journal.find(ParentRecord)
        if stored and stored.terms == self._row.terms:
            self._row = stored
        elif journal.query("SELECT 1 FROM entries WHERE qty UNION SELECT 1 FROM orders LIMIT 1").fetchone():
            held = f"another parent order, {stored.terms}" if stored else "another run"
            raise InputError(f"{journal.name} holds {held}: each order needs a state folder of its own")
        else:
            journal.save_or_raise(self._row)

    def _recall(self, journal: Journal) -> None:
        """On paper, an exact checkpoint will say the same."""
        row, progress, position = self._row, self._parent.progress, self._symbol.position
        progress.arrived_ns, progress.arrival_mid, progress.volume = (
            row.arrived_ns,
            row.arrival_mid,
            row.volume,
        )
        for fill in journal.select(Execution, "kind = ? AND side = ?", ExecutionKind.FILL, self._parent.side):
            progress.filled += fill.qty
            progress.filled_as_maker += fill.qty * bool(fill.is_maker)
            progress.paid += notional(fill.price, fill.qty)
            progress.fees += fill.paid if fill.value is None else fill.value
        if progress.filled:
            position.qty = self._parent.side * progress.filled
            position.entry_price = progress.paid / progress.filled * SCALE
        progress.is_done = bool(row.is_done) or progress.filled >= self._parent.qty

    def _keep_arrival(self) -> None:
        """In the turn of the loop in which its first child is journalled, and so before that is sent."""
        if self._journal and self._broker.is_live and not self._row.arrival_mid:
            self._row = self._current_row()
            self._journal.save(self._row)

    def _current_row(self) -> ParentRecord:
        own = self._parent.progress
        return ParentRecord(self._row.terms, own.arrived_ns, own.arrival_mid, own.volume, own.is_done)

    def _final_position(self) -> int:
        """Toward the order's side."""
        parent, held = self._parent, self._engine.portfolio.positions[self._symbol.symbol_id].qty
        return parent.side * held + parent.qty - parent.progress.filled

    def _follow(self) -> None:
        parent, progress = self._parent, self._parent.progress
        if self._has_ended:
            return
        if (tenths := _REPORTS * progress.filled // parent.qty) > self._reported:
            self._reported, figures = tenths, progress_of(parent)
            filled = f"{quantity(figures['filled'])} of {quantity(figures['quantity'])}"
            self._note(f"filled {filled}, at a shortfall of {basis_points(figures['shortfall_bps'] or 0)}")
        if not (self._is_volume_judged or progress.is_done) and progress.arrival_mid and progress.volume:
            elapsed = 1 - time_left_share(parent)
            if elapsed > _SETTLED_SHARE:
                self._is_volume_judged = True
                if not parent.max_volume_share and (
                    caution := size_caution(parent.qty * elapsed / progress.volume)
                ):
                    _log.warning(caution)
        if progress.is_done:
            self._has_ended = True
            self.ended.publish()

    def _ending(self) -> str | None:
        """Why it is over, if it is."""
        parent, progress = self._parent, self._parent.progress
        dust = (self._instrument.lot_size or 0.0) * SCALE * self._broker.is_spot  # a fee in coin leaves some
        if not progress.is_done or parent.qty - progress.filled < max(dust, 1):
            return "filled" if progress.is_done else None
        if progress.late_tries >= MAX_LATE_TRIES:
            return "refused"
        left = notional(progress.arrival_mid, parent.qty - progress.filled)
        if left < (self._instrument.min_notional or 0):
            return "below_minimum"
        return "limits" if parent.limit_price or parent.max_volume_share else "refused"

    def _warnings(self, figures: dict[str, Any]) -> Iterator[str]:
        yield from self._cautions
        if figures["is_done"] and (caution := size_caution(figures["volume_share"] or 0.0)):
            yield caution

    def _warn(self, caution: str) -> None:
        self._cautions.append(caution)
        _log.warning(caution)

    def _note(self, text: str) -> None:
        _log.info(text)
        self.notes.publish(text)
