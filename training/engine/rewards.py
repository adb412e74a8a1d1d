"""Rewards other than the plain change in equity: a task's own, and each symbol's part."""

import math

from tapewise.strategies.engine.parent import cost_bps, time_left_share
from tapewise.strategies.engine.state import Parent, SymbolState, symbol_index
from tapewise.training.engine.episode import Episode, LastStep
from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.market_data import mid_price
from tapewise.venue.engine.position import notional
from tapewise.venue.engine.state import NOT_FOUND, Market, Venue, market_index
from tapewise.venue.messages import Report, Status, is_fill
from tapewise.venue.units import SCALE

_BPS = 10_000
_DECISIONS_A_FILL_ANSWERS_FOR = 8


@called_kernel
def task_reward(venue: Venue, episode: Episode, pnl: float) -> tuple[float, float]:
    """For a step that has been closed. The second number is noise in the first, which nets to nothing."""
    reward, noise = pnl, 0.0
    for index in range(len(episode.last_steps)):
        symbol, before = episode.trader.symbols[index], episode.last_steps[index]
        mid = mid_price(symbol.data)
        move = (mid - before.mid) / SCALE if before.mid else 0.0
        before.mid = mid
        if len(symbol.parent):
            return _less_shortfall(symbol.parent[0], before, mid, move)
        penalty, own_noise = _of_quoting(
            symbol, venue.markets[market_index(venue, symbol.symbol_id)], before, move
        )
        reward, noise = reward - penalty, noise + own_noise
    return reward, noise


@kernel
def _of_quoting(symbol: SymbolState, market: Market, before: LastStep, move: float) -> tuple[float, float]:
    """Without the noise, a position counts at the mid, less what it is expected to cost to be rid of."""
    quoting, held = symbol.quoting[0], market.position.qty / SCALE
    unwinding = _cost_to_unwind(symbol, market.position.qty)
    earlier, before.adjustment = before.adjustment, held * (before.mid - market.mark) / SCALE - unwinding
    # With too weak a penalty to turn it over, a position grows old, and its moves drown the spreads.
    is_weak = quoting.skew * symbol.rules.max_position / quoting.size < quoting.mean_depth / 2
    luck = before.exposure * move if is_weak else 0.0
    before.exposure += (held - before.exposure) / _DECISIONS_A_FILL_ANSWERS_FOR
    return quoting.risk_aversion / 2 * (held * move) ** 2, earlier - before.adjustment + luck


@kernel
def _cost_to_unwind(symbol: SymbolState, qty: int) -> float:
    """In the closed form's market: by the penalty or, with none, by the fills that the limit will forbid."""
    quoting, rules = symbol.quoting[0], symbol.rules
    angle = math.pi / 2 * min(abs(qty), rules.max_position) / (rules.max_position + quoting.size)
    ticks = max(quoting.skew * (qty / quoting.size) ** 2 / 2, -quoting.mean_depth * math.log(math.cos(angle)))
    return ticks * rules.tick / SCALE * quoting.size / SCALE


@kernel
def _less_shortfall(parent: Parent, before: LastStep, mid: int, move: float) -> tuple[float, float]:
    """The noise is what the move would have cost at an even pace."""
    progress, cost = parent.progress, parent.series.earlier_cost_bps + cost_bps(parent, mid)
    reward, before.cost_bps = before.cost_bps - cost, cost
    exposed, before.exposure = before.exposure, time_left_share(parent)
    if not progress.arrival_mid:
        return reward, 0.0
    return reward, -_BPS * parent.side * exposed * move * SCALE / progress.arrival_mid


@called_kernel
def add_to_gain(episode: Episode, report: Report, was_rejected: bool) -> None:
    index = symbol_index(episode.trader, report.symbol_id)
    if index != NOT_FOUND:
        has_traded = is_fill(report) or report.status == Status.LIQUIDATION
        spent = report.side * notional(report.price, report.qty) if has_traded else 0.0
        episode.gains[index].cash -= spent + report.paid + episode.reject_penalty * was_rejected


@called_kernel
def close_gains(venue: Venue, episode: Episode) -> None:
    """By what has been reported, so that a fill and its cash count in one step."""
    for index in range(len(episode.gains)):
        symbol, gain = episode.trader.symbols[index], episode.gains[index]
        mark = venue.markets[market_index(venue, symbol.symbol_id)].mark
        worth = gain.cash + symbol.position.qty / SCALE * mark / SCALE
        gain.reward, gain.worth = worth - gain.worth, worth
