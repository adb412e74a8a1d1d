"""The tasks' baselines as strategies. They run the planner that a policy does, with a rule for its model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, validate_call

from tapewise.replay.tape import Tape
from tapewise.strategies.engine.baselines import Baseline
from tapewise.strategies.engine.calls import act, baseline_action
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.going_live import track_recovered
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.settings import (
    ActionSettings,
    Duration,
    ObservationSettings,
    PolicySettings,
    SymbolSettings,
)
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.fitting import with_fits
from tapewise.strategies.tasks.kinds import ExecuteTask, QuoteTask, Task
from tapewise.strategies.tasks.parent_order import ParentOrder, check_size, within_ns_of
from tapewise.strategies.tasks.sizes import QUOTES_HELD, execution_interval_ns, quantity_worth
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, plain_name
from tapewise.venue.messages import Request
from tapewise.venue.units import SCALE

ALGORITHMS = {"twap": Baseline.TWAP, "passive-twap": Baseline.PASSIVE_TWAP, "pov": Baseline.POV}
_USUAL_VOLUME_SHARE = 0.1
_USUAL_QUOTE_VALUE = 250.0


class RuleStrategy(Strategy, ABC):
    _baseline: Baseline
    _settings: PolicySettings | None = None  # once it is hosted, and so knows its symbols' rules

    def get_state(self) -> dict[str, Any]:
        return {}

    @abstractmethod
    def _symbol_settings(self, rules: Instrument) -> SymbolSettings: ...

    def _new_trader(self, instruments: Sequence[Instrument]) -> Trader:
        self._settings = self._with_cadence(
            {own.symbol_id: self._symbol_settings(own) for own in instruments}
        )
        self._action = np.empty(len(instruments) * len(self._settings.task.axes))
        return self._settings.new_trader()

    def _with_cadence(self, symbols: dict[int, SymbolSettings]) -> PolicySettings:
        return PolicySettings.checked(
            symbols, len(symbols) > 1, None, self._decision_interval, decide_on="any"
        )

    def _join_host(self, host: StrategyHost) -> None:
        super()._join_host(host)
        host.decide = self._decide_on_book

    def _decide_on_book(self, host: StrategyHost) -> None:
        if not host.is_held:
            baseline_action(host.trader, self._baseline.value, self._action)
            host.send_outbox(act(host.trader, self._action, host.router.next_order_id)[0])

    def _adopt_order(self, order: Request) -> bool:
        return track_recovered(self._hosted().trader, order)


class FixedSpread(RuleStrategy):
    """A post-only bid and ask at one distance from the mid. A quote that has not moved keeps its queue."""

    _baseline = Baseline.FIXED_SPREAD

    @validate_call
    def __init__(
        self,
        symbols: Any,
        *,
        quote_size: PositiveFloat,
        half_spread_ticks: NonNegativeFloat,
        max_position: PositiveFloat | None = None,
        requote_ticks: NonNegativeInt = 0,
        decision_interval: Duration = "1s",
    ) -> None:
        super().__init__(symbols, decision_interval=decision_interval)
        self.quote_size, self.half_spread_ticks = quote_size, half_spread_ticks
        self.max_position, self.requote_ticks = max_position, requote_ticks

    def _symbol_settings(self, rules: Instrument) -> SymbolSettings:
        return _quoting(
            rules, self.max_position, quote_size=self.quote_size, requote_ticks=self.requote_ticks
        )

    def _new_trader(self, instruments: Sequence[Instrument]) -> Trader:
        trader = super()._new_trader(instruments)
        for symbol in trader.symbols:
            symbol.quoting[0].half_spread = self.half_spread_ticks
        return trader


class Glft(RuleStrategy):
    """Quotes by the closed form of Guéant, Lehalle and Fernandez-Tapia, fitted on the earlier tape `fit`."""

    _baseline = Baseline.GLFT

    @validate_call
    def __init__(
        self,
        symbols: Any,
        *,
        fit: Any,
        quote_size: PositiveFloat | None = None,
        max_position: PositiveFloat | None = None,
        inventory_penalty: NonNegativeFloat | None = None,
        maker_fee_bps: float = 2.0,
        requote_ticks: NonNegativeInt = 0,
        decision_interval: Duration = "1s",
    ) -> None:
        super().__init__(symbols, decision_interval=decision_interval)
        if not isinstance(fit, Tape | str | os.PathLike):
            raise InputError(f"fit is the tape to fit on, or its path, and not {fit!r:.80}")
        self.quote_size, self.max_position, self.inventory_penalty = (
            quote_size,
            max_position,
            inventory_penalty,
        )
        self.maker_fee_bps, self.requote_ticks, self._tape = maker_fee_bps, requote_ticks, Tape.open(fit)
        if not self._tape._survey.traded:
            raise InputError("the tape to fit on has no trades")
        self._trained_ns = self._tape._survey.span_ns

    def _symbol_settings(self, rules: Instrument) -> SymbolSettings:
        tape, fitted_id = self._tape, self._id_in_tape(rules)
        price = tape._survey[fitted_id].first_price / SCALE
        size = self.quote_size or quantity_worth(_USUAL_QUOTE_VALUE, price, rules.lot_size)
        check_size("quote_size", size, rules, price)
        terms = {"inventory_penalty": self.inventory_penalty, "requote_ticks": self.requote_ticks}
        unfitted = self._with_cadence(
            {fitted_id: _quoting(rules, self.max_position, quote_size=size, **terms)}
        )
        fees = {fitted_id: price * self.maker_fee_bps / 10_000}
        return with_fits(unfitted, tape.batches(), fees).symbols[fitted_id]

    def _id_in_tape(self, rules: Instrument) -> int:
        names = {i: self._tape.symbols[i].name for i in self._tape._survey.traded}
        for symbol_id, name in names.items():
            if plain_name(name) == plain_name(rules.name) or (len(names) == 1 and not name):
                return symbol_id
        raise InputError(
            f"the tape to fit on has no {rules.name}: it has {', '.join(map(str, names.values()))}"
        )


class ExecutionAlgorithm(RuleStrategy):
    def __init__(self, symbols: Sequence[int], order: ParentOrder, name: str) -> None:
        if (baseline := ALGORITHMS.get(name.strip().lower().replace("_", "-"))) is None:
            raise InputError(f"unknown algorithm {name!r}: choose {', '.join(ALGORITHMS)}")
        if not (within_ns := within_ns_of(order)):
            raise InputError("an algorithm needs a deadline: give --within, such as --within 10m")
        super().__init__(symbols, decision_interval=f"{execution_interval_ns(within_ns)}ns")
        self._baseline, self._order = baseline, order

    def _symbol_settings(self, rules: Instrument) -> SymbolSettings:
        sizes: dict[str, Any] = dict.fromkeys(
            ("quantity", "least_quantity", "most_quantity"), self._order.quantity
        )
        return _settings(
            rules, self._order.quantity, ExecuteTask(**sizes, within_ns=within_ns_of(self._order))
        )

    def _new_trader(self, instruments: Sequence[Instrument]) -> Trader:
        check_size("the quantity", self._order.quantity, instruments[0])
        trader = super()._new_trader(instruments)
        self._order._write(trader.symbols[0])
        trader.symbols[0].parent[0].volume_share = self._order.max_volume_share or _USUAL_VOLUME_SHARE
        return trader


def _quoting(rules: Instrument, max_position: float | None, **terms: Any) -> SymbolSettings:
    task = QuoteTask(**terms)
    check_size("quote_size", task.quote_size, rules)
    if max_position and max_position < task.quote_size:
        raise InputError(f"quote_size {task.quote_size:g} is more than max_position {max_position:g}")
    return _settings(rules, max_position or QUOTES_HELD * task.quote_size, task)


def _settings(rules: Instrument, max_position: float, task: Task) -> SymbolSettings:
    tick = rules.tick_size or 1 / SCALE
    scale = {
        "max_position": max_position,
        "tick_size": tick,
        "max_price_offset_ticks": min(10**6, int(1e10 / tick)),
    }
    action = ActionSettings.checked(**scale, lot_size=rules.lot_size, min_notional=rules.min_notional)
    return SymbolSettings(observation=ObservationSettings.checked(**scale), action=action, task=task)
