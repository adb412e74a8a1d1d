"""An episode's place on the tape, and the results that each step reports."""

from typing import NamedTuple

from tapewise.strategies.engine.state import Trader
from tapewise.strategies.engine.stop_loss import StopLoss
from tapewise.venue.compiler import Record, Table, kernel
from tapewise.venue.engine.book import Level


class BookView(Record):
    """Each is the number of an update."""

    update: int  # the latest
    shown: int  # that which the ladders hold
    next_change: int  # the next that may move the queue of an order
    has_taken: bool  # or it may have, since it was shown


class LastStep(Record):
    """As the last step ended."""

    mid: int
    cost_bps: float  # of its parent orders
    exposure: float  # whose gain or loss is luck: what an even pace has left, or a quoter's usual position
    adjustment: float  # to a quoter's worth at the mark


class SymbolGain(Record):
    """One symbol's part of the change in equity."""

    cash: float  # that its fills, fees and funding have brought, less the penalties for its rejections
    worth: float  # that and its position, as the last step ended
    reward: float  # of that step


class Episode(Record):
    cursor: int  # the next event
    start: int  # events before it only warm the trader's view of the market
    end: int  # just past the last trade
    has_more: bool  # the events are a window of a tape that goes on, and `end` is the window's
    max_steps: int
    steps: int
    has_begun: bool
    is_mid_step: bool
    was_clipped: bool
    reject_reason: int
    reject_penalty: float
    value: float  # after the last step: equity at mark, or with ideal fills the total PnL
    realized_pnl: float  # with ideal fills
    ts_ns: int
    last_symbol_index: int  # the symbol of the last trade or decision
    row: int  # of the formulas' table, for the next decision
    cold_rows: int
    has_reward: bool  # a formula for it
    fees: float  # of this step's fills, as is their value
    traded: float
    draw: float  # from 0 to 1, for what its task leaves to chance
    objective: float  # the sum of its task's rewards
    reduces_variance: bool
    last_steps: Table[LastStep]  # one a symbol, unless the reward is only the change in equity
    gains: Table[SymbolGain]  # one a symbol, if they share a network
    stops: Table[StopLoss]  # one a symbol, with `stop_loss_pct`
    last_stop_id: int  # they count down from 0, apart from the policy's
    trader: Trader
    # For one of a vector's envs:
    point: int  # the next decision point
    is_mid_update: bool
    least_levels: int  # that a builder is shown
    views: Table[BookView]  # one a symbol
    taken: Table[Level]  # scratch


class StepResult(NamedTuple):
    change: float  # the task's reward, before any formula or penalty for a rejection
    reward: float
    terminated: bool
    truncated: bool
    ts_ns: int
    symbol_id: int
    price: float
    position: float
    realized_pnl: float
    unrealized_pnl: float
    step: int
    equity: float
    equity_at_mark: float
    fee_tier: int
    liquidations_count: int
    open_orders: int
    reject_reason: int
    action_clipped: bool


@kernel
def close_step(episode: Episode, value: float) -> float:
    """Return the change in value."""
    change = value - episode.value if episode.has_begun else 0.0
    episode.steps += episode.has_begun
    episode.value, episode.has_begun, episode.is_mid_step = value, True, False
    return change


@kernel
def is_at_end(episode: Episode) -> bool:
    return episode.cursor >= episode.end and not episode.has_more


@kernel
def is_truncated(episode: Episode) -> bool:
    return is_at_end(episode) or episode.steps >= episode.max_steps
