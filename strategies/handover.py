"""What a policy can take over from the strategy whose place it takes."""

import copy

import numpy as np

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.weights import weights_digest
from tapewise.strategies.engine.calls import dispatch_all_to_trader
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.market_memory import PRICES, WHOLE, market_memory
from tapewise.strategies.observer import observer_of
from tapewise.strategies.policy import RLPolicy, settings_of
from tapewise.strategies.strategy import Strategy
from tapewise.venue.compiler.columns import load_columns
from tapewise.venue.events import Events, Kind


def inherit_all(old: StrategyHost, new: StrategyHost) -> bool:
    """Return whether it could: only with equal settings does it go on as the old one would have."""
    if (
        old.is_behind
        or settings_of(new.strategy) is None
        or settings_of(old.strategy) != settings_of(new.strategy)
        or _windows(old) != _windows(new)
    ):
        return False
    new.trader.memory[:], new.open_orders = old.trader.memory, old.open_orders
    _inherit_model_state(old.strategy, new.strategy)
    return True


def _inherit_model_state(old: Strategy, new: Strategy) -> None:
    """A memory means something only to the network that made it."""
    if not (isinstance(old, RLPolicy) and isinstance(new, RLPolicy)):
        return
    if (
        isinstance(old.model, Bundle)
        and isinstance(new.model, Bundle)
        and weights_digest(old.model) == weights_digest(new.model)
    ):
        new._set_model_state(old._model_state())


def inherit_account(old: StrategyHost, new: StrategyHost) -> None:
    """What a strategy keeps of its account, apart from positions and orders."""
    new.trader.opening_wallet = old.trader.opening_wallet
    if not old.is_behind:
        new.strategy._take_over(old.strategy)


def inherit_market(old: StrategyHost, new: StrategyHost, recent: Events) -> dict[int, int]:
    """`recent` fills its windows. Return how many more trades of each symbol it must see."""
    trades = np.ascontiguousarray(recent[recent["kind"] == Kind.TRADE.value])
    dispatch_all_to_trader(new.trader, trades, 0, len(trades))
    if new.formulas:
        new.formulas.take_over(old.trader, is_current=not old.is_behind)
    if not old.is_behind:
        parts = WHOLE if _windows(old) == _windows(new) else PRICES
        load_columns(new.trader, market_memory(old.trader, parts), parts)
        if parts is WHOLE:
            return {}
    due = {i: new.warm_up_trades - int((trades["symbol_id"] == i).sum()) for i in new.strategy.symbols}
    return {symbol_id: count for symbol_id, count in due.items() if count > 0}


def inherit_memory(old: StrategyHost, new: StrategyHost) -> None:
    """From a copy of the same policy: its model's memory, and its builders'."""
    before, after = observer_of(old.strategy), observer_of(new.strategy)
    if not old.is_behind:
        _inherit_model_state(old.strategy, new.strategy)
        if before and after:
            after.take_over(copy.deepcopy(before))  # the old one goes on with its own


def _windows(host: StrategyHost) -> object:
    settings = settings_of(host.strategy)
    # With the names, since dicts of formulas that differ in order alone are equal.
    seen = [(i, symbol.observation) for i, symbol in settings.symbols.items()] if settings else []
    candle_ns = settings and settings.candle_ns
    return [(i, own.features, own.names, own.window_size, candle_ns) for i, own in seen]
