"""Puts a policy in the place of the running strategy, between two events."""

import numpy as np

from tapewise.service.engine.threaded_host import ThreadedStrategyHost
from tapewise.service.session import Session
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.market_memory import PRICES, WHOLE, market_memory
from tapewise.strategies.policy import RLPolicy
from tapewise.strategies.strategy import Strategy
from tapewise.venue.compiler.columns import load_columns
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import cancel_request


def swap_in(session: Session, policy: RLPolicy, recent: Events) -> dict[int, int]:
    """`recent` fills the policy's windows. Return how many more trades of each symbol it must see."""
    runner, broker, old, old_host = session.runner, session.broker, session.strategy, session.host
    if sorted(policy.symbols) != sorted(old.symbols):
        own, running = (", ".join(str(runner.registry[i].name) for i in s.symbols) for s in (policy, old))
        raise InputError(f"the bundle trades {own}, but this run trades {running}")
    host = policy._new_host(broker._instruments_for(policy), runner._router, broker._exposure.wallet)
    broker._deliver_reports()
    was_behind = old_host.is_behind
    if isinstance(old_host, ThreadedStrategyHost):
        old_host.dismiss()
    runner._reseat(old_host, host, policy)

    if not was_behind and isinstance(old, RLPolicy) and old._settings == policy._settings:
        host.trader.memory[:], host.open_orders = old_host.trader.memory, old_host.open_orders
        return {}
    trades = np.ascontiguousarray(recent[recent["kind"] == Kind.TRADE.value])
    host.see_quietly(trades, 0, len(trades))
    sees_alike = (
        not was_behind
        and isinstance(old, RLPolicy)
        and _observation_configs(old) == _observation_configs(policy)
    )
    if not was_behind:
        parts = WHOLE if sees_alike else PRICES
        load_columns(host.trader, market_memory(old_host.trader, parts), parts)
    host.trader.opening_wallet = old_host.trader.opening_wallet
    take_over_account(session, policy, host)
    due = {i: policy._warm_up_trades() - int((trades["symbol_id"] == i).sum()) for i in policy.symbols}
    return {} if sees_alike else {symbol_id: count for symbol_id, count in due.items() if count > 0}


def take_over_account(session: Session, strategy: Strategy, host: StrategyHost) -> None:
    """The positions and working orders, as the broker last heard of them."""
    router, exposure = session.runner._router, session.broker._exposure
    for symbol_id in strategy.symbols:
        stake = exposure.stakes[symbol_id]
        host.restore(symbol_id, stake.qty, stake.entry_price, exposure.wallet)
    for order in list(exposure.working.values()):
        router.adopt(host, order)
        if not strategy._adopt_order(order):
            router.send(host, cancel_request(order.order_id, order.symbol_id))


def _observation_configs(policy: RLPolicy) -> object:
    settings = policy._settings
    return [(i, s.observation.features, s.observation.window_size) for i, s in settings.symbols.items()]
