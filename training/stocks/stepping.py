"""The stock env's episode, compiled. A row of `days` holds the risk, the closes, and the latest prices."""

from tapewise.strategies.bars.portfolio import BarAccount, are_actions, rebalance, value_at, write_observation
from tapewise.venue.compiler import (
    Float32Grid,
    Float32s,
    Float64Grid,
    Float64s,
    Record,
    Table,
    compiled,
    kernel,
)

BAD_ACTION, RUNNING, TERMINATED, TRUNCATED, ALREADY_OVER = range(-1, 4)
REWARD, OUTCOME, DAY, VALUE, CASH = FIGURES = range(5)  # the rows of a batch's figures


class Episode(Record):
    day: int
    steps: int
    most_steps: int
    frame_width: int
    outcome: int
    value: float
    rewards_equity: bool
    reward_scaling: float
    portfolio: BarAccount


@kernel
def _step(episode: Episode, days: Float64Grid, actions: Float64s) -> float:
    portfolio, assets, today = episode.portfolio, len(actions), days[episode.day]
    gain = rebalance(portfolio, today[1 : 1 + assets], today[0], actions)
    episode.steps += 1
    if episode.day + 1 == len(days):
        episode.outcome = TERMINATED
    else:
        episode.day += 1
        episode.outcome = TRUNCATED if episode.steps == episode.most_steps else RUNNING
    before, episode.value = episode.value, value_at(portfolio, days[episode.day][1 + assets :])
    return (episode.value - before) * episode.reward_scaling if episode.rewards_equity else gain


@compiled
def step_one(
    episode: Episode,
    days: Float64Grid,
    frames: Float32s,
    actions: Float64s,
    history: Float64Grid,
    out: Float32s,
) -> tuple[float, int, int, float, float]:
    """The figures. A row of `history` holds the value after a step, and the shares that it traded."""
    if episode.outcome != RUNNING or not are_actions(actions):
        return 0.0, BAD_ACTION if episode.outcome == RUNNING else ALREADY_OVER, 0, 0.0, 0.0
    record, reward = history[episode.steps], _step(episode, days, actions)
    record[0] = episode.value
    for index in range(len(actions)):
        record[1 + index] = episode.portfolio.holdings[index].traded
    write_observation(episode.portfolio, frames[episode.day * episode.frame_width :], out)
    return reward, episode.outcome, episode.day, episode.value, episode.portfolio.cash


@compiled
def step_many(
    episodes: Table[Episode],
    days: Float64Grid,
    frames: Float32s,
    actions: Float64Grid,
    figures: Float64Grid,
    out: Float32Grid,
) -> int:
    """How many episodes ended; or BAD_ACTION, with none of them stepped."""
    for index in range(len(episodes)):
        if not are_actions(actions[index]):
            return BAD_ACTION
    ended = 0
    for index in range(len(episodes)):
        episode = episodes[index]
        figures[REWARD, index] = _step(episode, days, actions[index])
        figures[OUTCOME, index], figures[DAY, index] = episode.outcome, episode.day
        figures[VALUE, index], figures[CASH, index] = episode.value, episode.portfolio.cash
        write_observation(episode.portfolio, frames[episode.day * episode.frame_width :], out[index])
        ended += episode.outcome != RUNNING
    return ended
