"""A model that was trained on bars, as a strategy."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from tapewise.replay.bars.bars import Bars, Floats
from tapewise.replay.bars.prints import CLOSE_DELAY_NS, tape_of
from tapewise.replay.bars.turbulence import bars_needed, latest_turbulence
from tapewise.replay.tape import Tape
from tapewise.strategies.bars.portfolio import BarAccount, observe, plan_trades
from tapewise.strategies.bars.settings import BarSettings, Costs, bad_actions, read_actions
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.feature_names import Feature
from tapewise.strategies.models import check_model
from tapewise.strategies.policy import Model
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.views import OrderEvent, SymbolContext, Trade
from tapewise.venue.engine.cash import cash_after
from tapewise.venue.errors import InputError, as_keywords, naming_keywords
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import BUY, SELL
from tapewise.venue.units import SCALE

PAPER_ONLY = "a bar policy trades on paper only: it needs a cash account, and live ones have margin"


class BarPolicy(Strategy):
    """It builds bars from the trades that it is given, unless `follow_bars` has given it a file's."""

    _has_actions = _has_own_cadence = True

    _bar: int  # the number of the one in hand, when they are built from trades
    _closes: Floats  # of the bar in hand
    _past: Floats
    _cash: float | None
    _undecided: tuple[list[bool], float] | None  # of a bar that has ended: which assets had a price, and risk

    def __init__(
        self,
        model: Model,
        settings: BarSettings,
        names: Mapping[int, str | None],
        costs: Costs,
        deterministic: bool = True,
    ) -> None:
        super().__init__(sorted(names))
        check_model(model)
        self.model, self.deterministic = model, deterministic
        self._settings, self._names = settings, [names[i] for i in self.symbols]
        self._places = {symbol_id: place for place, symbol_id in enumerate(self.symbols)}
        self._portfolio = BarAccount.allocate(holdings=len(names))
        settings.write(self._portfolio, costs)
        self._holdings = list(self._portfolio.holdings)
        # By the time of a file's closes: the symbol whose close comes last, and the bar's turbulence.
        self._timetable: dict[int, tuple[int, float]] | None = None
        self._forget()

    def follow_bars(self, source: Any, **options: Any) -> Tape:
        """Decide at the closes of this file or frame. Return it as a tape, for `Runner.replay`."""
        from tapewise.replay.bars.options import BarOptions  # brings polars
        from tapewise.strategies.bars.fitting import bars_for

        with naming_keywords():
            bars, differences = bars_for(self._settings, self._names, source, BarOptions.checked(options))
            for difference in map(as_keywords, differences):
                warnings.warn(f"the policy does not fit: {difference}", RuntimeWarning, stacklevel=2)
            return self._follow(bars)

    def on_start(self) -> None:
        if self._timetable is None:
            self._settings.check_on_trades()

    def on_trade(self, ctx: SymbolContext, trade: Trade) -> None:
        if self._note_price(trade.timestamp_ns, trade.symbol, trade.price):
            self._decide_if_free()

    def on_fill(self, ctx: SymbolContext, event: OrderEvent) -> None:
        if self._cash is not None:
            side = BUY if event.side == "buy" else SELL
            self._cash = cash_after(self._cash, side, event.fill_price, event.fill_qty, event.fee)

    def get_state(self) -> dict[str, Any]:
        prices = {"closes": self._closes.copy(), "past": self._past}
        return {"bar": self._bar, "cash": self._cash, "undecided": self._undecided, **prices}

    def set_state(self, state: dict[str, Any]) -> None:
        self._bar, self._cash, self._undecided = state["bar"], state["cash"], state["undecided"]
        self._closes, self._past = np.array(state["closes"], float), np.array(state["past"], float)

    def _follow(self, bars: Bars) -> Tape:
        """The bars must be on the venue's grid."""
        tape = tape_of(bars, self.symbols)
        last = np.where(np.isnan(bars.close), -1, self.symbols).max(axis=1)
        risk = np.zeros(len(bars)) if bars.risk is None else bars.risk
        endings = zip(last.tolist(), risk.tolist(), strict=True)
        self._timetable = dict(zip((bars.ts_ns + CLOSE_DELAY_NS).tolist(), endings, strict=True))
        return tape

    def _note_price(self, ts_ns: int, symbol_id: int, price: float) -> bool:
        """Return whether it may prompt a decision."""
        if self._timetable is None:
            bar = ts_ns // self._settings.interval_ns
            if bar > self._bar and not np.isnan(self._closes).all():
                self._end_bar(None)
            self._bar, self._closes[self._places[symbol_id]] = max(bar, self._bar), price
            return True  # at any trade, so that a hold does not cost a whole bar
        if ending := self._timetable.get(ts_ns):
            self._closes[self._places[symbol_id]] = price
            if symbol_id == ending[0]:
                self._end_bar(ending[1])
                return True
        return False

    def _take_over(self, old: Strategy) -> None:
        if isinstance(old, BarPolicy):
            self._cash = old._cash
            if old._settings.interval_ns == self._settings.interval_ns:
                self.set_state(old.get_state())

    def _recall(self, past: Iterable[Events]) -> None:
        if len(self._past) > self._bars_kept(self._timetable is None):
            return
        cash, undecided = self._cash, self._undecided
        self._forget()
        for events in past:
            trades = events[(events["kind"] == Kind.TRADE.value) & np.isin(events["symbol_id"], self.symbols)]
            if self._timetable is None:  # only an asset's last price in a bar matters
                bars = np.maximum.accumulate(trades["ts_ns"] // self._settings.interval_ns)
                keys = np.stack([bars, trades["symbol_id"]], axis=1)[::-1]
                trades = trades[np.sort(len(trades) - 1 - np.unique(keys, axis=0, return_index=True)[1])]
            for ts_ns, symbol_id, price in trades[["ts_ns", "symbol_id", "price"]].tolist():
                self._note_price(ts_ns, symbol_id, price / SCALE)
        self._cash, self._undecided = cash, undecided

    def _bars_kept(self, lacks_risk: bool) -> int:
        """Before the latest."""
        computes_risk = lacks_risk and self._settings.turbulence_threshold is not None
        return max(self._settings.window_size, bars_needed(len(self.symbols)) if computes_risk else 0)

    def _end_bar(self, risk: float | None) -> None:
        settings, closes, assets = self._settings, self._closes, len(self.symbols)
        computes_risk = risk is None and settings.turbulence_threshold is not None
        latest = np.where(np.isnan(closes), self._past[-1] if len(self._past) else 0.0, closes)
        self._past = np.vstack([self._past[-self._bars_kept(risk is None) :], latest])
        self._closes = np.full(assets, math.nan)
        risk = latest_turbulence(self._past) if computes_risk else risk or 0.0
        self._undecided = (~np.isnan(closes)).tolist(), risk

    def _decide_if_free(self) -> None:
        if self._undecided and not self._hosted().is_held:
            (is_priced, risk), self._undecided = self._undecided, None
            self._decide(is_priced, risk)

    def _decide(self, is_priced: list[bool], risk: float) -> None:
        settings, portfolio, assets = self._settings, self._portfolio, len(self.symbols)
        contexts = [self._hosted().contexts[symbol_id] for symbol_id in self.symbols]
        prices = np.array([ctx.last_trade_price for ctx in contexts])
        self._read_account(contexts)
        for order in self.open_orders():  # its market has not opened since, and its cash is spoken for
            place = self._places[order.symbol]
            is_priced[place] = False
            if order.side == "buy":
                outlay = order.quantity * prices[place] * (1 + self._holdings[place].buy_cost)
                portfolio.cash = max(portfolio.cash - outlay, 0.0)

        window = settings.frames(self._past[-settings.window_size - 1 :])[-settings.window_size :]
        observation, actions = np.empty(settings.observation_width(assets), np.float32), np.empty(assets)
        observe(portfolio, window.ravel(), observation)
        began = perf_counter()
        action, _ = self.model.predict(observation, deterministic=self.deterministic)
        took_s = perf_counter() - began
        read_actions(action, actions)
        if not plan_trades(portfolio, np.where(is_priced, prices, math.nan), risk, actions):
            raise bad_actions(action, actions)
        for side, emit in ((SELL, self.emit_market_sell), (BUY, self.emit_market_buy)):
            for symbol_id, holding in zip(self.symbols, self._holdings, strict=True):
                if side * holding.traded > 0:
                    emit(symbol_id, abs(holding.traded))
        host = self._hosted()
        host.on_decision(observation, actions, took_s, host)

    def _read_account(self, contexts: Sequence[SymbolContext]) -> None:
        if self._cash is None:  # from here on it is counted fill by fill, which rounds as the venue does
            self._cash = self._hosted().trader.wallet - sum(c.position * c.entry_price for c in contexts)
        self._portfolio.cash = self._cash
        for holding, ctx in zip(self._holdings, contexts, strict=True):
            holding.shares = ctx.position

    def _forget(self) -> None:
        self._bar, self._cash, self._undecided = -1, None, None
        self._closes = np.full(len(self.symbols), math.nan)
        self._past = np.empty((0, len(self.symbols)))

    def _features(self, observation: Any) -> list[Feature]:
        kinds = ["return"] if self._settings.features == "stationary" else ["price", "change"]
        lags = reversed(range(self._settings.window_size))
        features = [
            Feature(i, f"{kind}_lag_{lag}", f"{kind}s")
            for lag in lags
            for i in self.symbols
            for kind in kinds
        ]
        return features + [Feature(i, "position", "position") for i in self.symbols if kinds == ["return"]]

    def _fit_to_venue(self, listed: Sequence[Instrument]) -> Sequence[Instrument]:
        raise InputError(PAPER_ONLY)

    def _new_trader(self, instruments: Sequence[Instrument]) -> Trader:
        self._forget()
        return super()._new_trader(instruments)
