"""One step with ideal fills: the whole order, at the next trade's price, at no cost."""

import math

from tapewise.strategies.engine.trader import begin_decision, on_own_event
from tapewise.training.engine.episode import Episode, StepResult, close_step, is_truncated
from tapewise.training.engine.formula_rows import step_reward, take_last_row, take_row
from tapewise.training.engine.warming import warm_trader
from tapewise.venue.compiler import Float32Grid, kernel
from tapewise.venue.engine.position import apply_fill, notional, unrealized_pnl
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import BUY, SELL, event_at
from tapewise.venue.units import SCALE


@kernel
def run_ideal_step(episode: Episode, events: Events, rows: Float32Grid, share: float) -> StepResult:
    """`share` is the target as a share of the largest position, or NaN to hold."""
    symbol = episode.trader.symbols[0]
    if not episode.has_begun:
        warm_trader(episode, events, None, None)
    target = symbol.position.qty if math.isnan(share) else round(share * symbol.rules.max_position)
    while episode.cursor < episode.end:
        event = event_at(events, episode.cursor)
        episode.cursor += 1
        if event.symbol_id != symbol.symbol_id:
            continue
        episode.ts_ns = event.ts_ns
        if event.kind == Kind.TRADE:
            delta = target - symbol.position.qty
            if delta:
                side = BUY if delta > 0 else SELL
                episode.realized_pnl += apply_fill(symbol.position, side, event.price, abs(delta))
                episode.traded += notional(event.price, abs(delta))
        if on_own_event(episode.trader, symbol, event) and take_row(episode, rows):
            begin_decision(episode.trader, episode.ts_ns)
            break
    take_last_row(episode, rows)
    price, realized = symbol.data.prints.last_price, episode.realized_pnl
    unrealized = unrealized_pnl(symbol.position, price)
    change = close_step(episode, realized + unrealized)
    return StepResult(
        change,
        step_reward(episode, change),
        False,
        is_truncated(episode),
        episode.ts_ns,
        symbol.symbol_id,
        price / SCALE,
        symbol.position.qty / SCALE,
        realized,
        unrealized,
        episode.steps,
        realized,
        episode.value,
        0,
        0,
        0,
        0,
        False,
    )
