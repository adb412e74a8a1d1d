"""An episode's formulas. What depends on the market alone is read from the tape's table."""

from tapewise.strategies.engine.formulas import load_markets, reward_of
from tapewise.training.engine.episode import Episode, is_at_end
from tapewise.venue.compiler import Float32Grid, kernel


@kernel
def take_row(episode: Episode, rows: Float32Grid) -> bool:
    """When a decision is due. Return whether the policy makes it: with no formulas, or warm ones."""
    if len(rows) == 0:
        return True
    episode.row += 1
    if episode.row <= episode.cold_rows:
        return False
    load_markets(episode.trader, rows[episode.row - 1])
    return True


@kernel
def take_last_row(episode: Episode, rows: Float32Grid) -> None:
    """The last trade has one even if no decision is due."""
    if len(rows) and is_at_end(episode):
        load_markets(episode.trader, rows[min(episode.row, len(rows) - 1)])


@kernel
def step_reward(episode: Episode, change: float) -> float:
    """For a step that has been closed."""
    fees, traded, episode.fees, episode.traded = episode.fees, episode.traded, 0.0, 0.0
    return reward_of(episode.trader, change, fees, traded) if episode.has_reward and episode.steps else change
