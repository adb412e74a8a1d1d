"""The parity gate on bars."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import instruments_of_bars
from tapewise.replay.source import Progress, no_progress
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import Model
from tapewise.training.stocks.rollout import account_options, env_for_bar_bundle, fills_of_bars, roll_out_bars
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.venue.messages import Report
from tapewise.venue.stack import VenueStack
from tapewise.workflows.parity import (
    DecisionLog,
    RecordingModel,
    check_cap,
    summed_up,
    trade_on_paper,
    verdict,
)
from tapewise.workflows.probes import Rule

_WINDOW = 8


def run_bar_gate(
    bars: Bars,
    stack: VenueStack,
    paper_stack: VenueStack,
    max_decay: float = 0.0,
    progress: Progress = no_progress,
    bundle: Bundle | None = None,
) -> dict[str, Any]:
    """A bundle must already fit the bars."""
    check_cap(max_decay)
    trials = [("bundle", env_for_bar_bundle(bundle, bars, stack), bundle)] if bundle else _probes(bars, stack)
    runs = []
    for done, (name, env, model) in enumerate(trials):
        progress(done, len(trials))
        runs.append({"policy": name} | _compare(env, model, paper_stack.copy(), max_decay))
    return summed_up(runs, max_decay)


def _compare(env: StockTradingEnv, model: Model, stack: VenueStack, max_decay: float) -> dict[str, Any]:
    env.reset()
    in_env = DecisionLog(lambda: env.account_value)
    roll_out_bars(env, RecordingModel(model, in_env))
    trained = in_env.side([Report(*row) for row in fills_of_bars(env).tolist()])
    on_paper = _play_on_paper(env, model, stack)
    return verdict(trained, on_paper.side(on_paper.fills()), max_decay, "paper")


def _play_on_paper(env: StockTradingEnv, model: Model, stack: VenueStack) -> DecisionLog:
    """With the env's bars and settings."""
    names = dict(enumerate(env.tickers, 1))
    policy = BarPolicy(
        model, env._settings, names, [stack.profile.taker_costs(*pair) for pair in names.items()]
    )
    return trade_on_paper(policy._follow(env._bars), instruments_of_bars(env._bars), policy, stack)


def _probes(bars: Bars, stack: VenueStack) -> list[tuple[str, StockTradingEnv, Any]]:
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
        ("trend", StockTradingEnv(bars, **options), Rule(follow_the_trend)),
        ("mixed", mixed, Rule(scramble)),
    ]
