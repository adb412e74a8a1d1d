"""Puts a policy in the place of the running strategy, between two events."""

import numpy as np

from tapewise.service.escort import Escort
from tapewise.service.session import Session
from tapewise.strategies.market_memory import PRICES, WHOLE, market_memory
from tapewise.strategies.policy import RLPolicy
from tapewise.strategies.seat import Seat
from tapewise.strategies.strategy import Strategy
from tapewise.venue.compiler.columns import load_columns
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import cancel_request


def swap_in(session: Session, policy: RLPolicy, recent: Events) -> dict[int, int]:
    """`recent` fills the policy's windows. Return how many more trades of each symbol it must see."""
    runner, broker, old, old_seat = session.runner, session.broker, session.strategy, session.seat
    if sorted(policy.symbols) != sorted(old.symbols):
        own, running = (", ".join(str(runner.registry[i].name) for i in s.symbols) for s in (policy, old))
        raise InputError(f"the bundle trades {own}, but this run trades {running}")
    seat = policy._take_seat(broker._instruments_for(policy), runner._router, broker._exposure.wallet)
    broker._deliver_reports()
    was_behind = old_seat.is_behind
    if isinstance(old_seat, Escort):
        old_seat.dismiss()
    runner._reseat(old_seat, seat, policy)

    if not was_behind and isinstance(old, RLPolicy) and old._settings == policy._settings:
        seat.trader.memory[:], seat.open_orders = old_seat.trader.memory, old_seat.open_orders
        return {}
    trades = np.ascontiguousarray(recent[recent["kind"] == Kind.TRADE.value])
    seat.see_quietly(trades, 0, len(trades))
    sees_alike = not was_behind and isinstance(old, RLPolicy) and _lenses(old) == _lenses(policy)
    if not was_behind:
        parts = WHOLE if sees_alike else PRICES
        load_columns(seat.trader, market_memory(old_seat.trader, parts), parts)
    seat.trader.opening_wallet = old_seat.trader.opening_wallet
    take_over_account(session, policy, seat)
    due = {i: policy._warm_up_trades() - int((trades["symbol_id"] == i).sum()) for i in policy.symbols}
    return {} if sees_alike else {symbol_id: count for symbol_id, count in due.items() if count > 0}


def take_over_account(session: Session, strategy: Strategy, seat: Seat) -> None:
    """The positions and working orders, as the broker last heard of them."""
    router, exposure = session.runner._router, session.broker._exposure
    for symbol_id in strategy.symbols:
        stake = exposure.stakes[symbol_id]
        seat.restore(symbol_id, stake.qty, stake.entry_price, exposure.wallet)
    for order in list(exposure.working.values()):
        router.adopt(seat, order)
        if not strategy._adopt_order(order):
            router.send(seat, cancel_request(order.order_id, order.symbol_id))


def _lenses(policy: RLPolicy) -> object:
    settings = policy._settings
    return [(i, s.observation.features, s.observation.window_size) for i, s in settings.symbols.items()]
