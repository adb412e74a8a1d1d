"""The parity gate on bars."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import instruments_of_bars
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.policy import Model
from tapewise.training.stocks.rollout import account_options, fills_of_bars, roll_out_bars
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.venue.messages import Report
from tapewise.venue.stack import VenueStack
from tapewise.workflows.parity import (
    DecisionLog,
    RecordingModel,
    Side,
    Trial,
    trade_on_paper,
)
from tapewise.workflows.probes import Rule

_WINDOW = 8


@dataclass
class BarTrial(Trial):
    name: str
    env: StockTradingEnv
    model: Model

    def sides(self, paper_stack: VenueStack) -> tuple[Side, Side]:
        env, names = self.env, dict(enumerate(self.env.tickers, 1))
        env.reset()
        in_env = DecisionLog(lambda: env.account_value)
        roll_out_bars(env, RecordingModel(self.model, in_env))
        costs = [paper_stack.profile.taker_costs(*pair) for pair in names.items()]
        policy = BarPolicy(self.model, env._settings, names, costs)
        paper = trade_on_paper(policy._follow(env._bars), instruments_of_bars(env._bars), policy, paper_stack)
        return in_env.side(Report(*row) for row in fills_of_bars(env).tolist()), paper.side(paper.fills())


def probe_trials(bars: Bars, stack: VenueStack) -> list[BarTrial]:
    """Each acts on what it observes, so any difference soon changes its orders."""
    assets = len(bars.names)
    options: dict[str, Any] = account_options(stack, bars) | {"window_size": _WINDOW}

    def follow_the_trend(observation: NDArray[np.float32]) -> Any:
        prices = observation.reshape(_WINDOW, assets, 2)[:, :, 0]
        return np.greater(prices[-1], prices[0])

    def scramble(observation: NDArray[np.float32]) -> NDArray[np.int64]:
        return np.random.default_rng(zlib.crc32(observation.tobytes())).integers(2, size=assets)

    mixed = StockTradingEnv(bars, features="stationary", allocation="equal", **options)
    return [
        BarTrial("trend", StockTradingEnv(bars, **options), Rule(follow_the_trend)),
        BarTrial("mixed", mixed, Rule(scramble)),
    ]
