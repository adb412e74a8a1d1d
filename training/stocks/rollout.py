"""A model's episode on bars, in the terms of a venue: equity, positions and fills."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Bars, Floats
from tapewise.replay.bars.prints import CLOSE_DELAY_NS
from tapewise.replay.row_file import RowFile
from tapewise.strategies.bars.manifest import BarManifest
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import Model
from tapewise.training.evaluation.baselines import Baselines, twin_shifts
from tapewise.training.evaluation.rollout import StandIns
from tapewise.training.evaluation.steps import Rollout, add_steps, step_row
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.venue.messages import Status
from tapewise.venue.simulator import REPORT_ROW
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE


def account_options(stack: VenueStack, bars: Bars) -> dict[str, Any]:
    """The env's keywords for that account's cash and costs."""
    costs = [stack.profile.taker_costs(i, name) for i, name in enumerate(bars.names, 1)]
    buys, sells = zip(*costs, strict=True)
    return {"initial_amount": stack.account().equity(), "buy_cost_pct": buys, "sell_cost_pct": sells}


def env_for_bar_bundle(bundle: Bundle, bars: Bars, stack: VenueStack, **changes: Any) -> StockTradingEnv:
    assert isinstance(bundle._manifest, BarManifest)
    kept = {"window_size", "features", "allocation", "turbulence_threshold"}
    options = bundle._manifest.bars.model_dump(include=kept) | account_options(stack, bars)
    return StockTradingEnv(bars, **options | changes)


def roll_out_bars(
    env: StockTradingEnv, model: Model, stand_ins: StandIns | None = None, reserves: Floats | None = None
) -> Rollout:
    """`reserves` is the cash that it may not spend on each day."""
    observation, _ = env.reset()
    targets, is_over = [np.full(env.stock_dim, np.nan)], False
    while not is_over:
        shown = stand_ins.shown(observation, len(targets) - 1) if stand_ins else observation
        if reserves is not None:
            env._episode.portfolio.reserve = reserves[len(targets) - 1]
        observation, _, terminated, truncated, _ = env.step(model.predict(shown, deterministic=True)[0])
        targets.append(env._actions.copy())
        is_over = terminated or truncated or (stand_ins is not None and len(targets) > len(stand_ins.values))
    equity, steps, fills = env._values(), RowFile(step_row(env.stock_dim)), RowFile(REPORT_ROW)
    days = np.minimum(np.arange(len(equity)), len(env._bars) - 1)  # the last step ends where it began
    held = np.vstack([np.zeros(env.stock_dim), env._traded().cumsum(axis=0)])
    times, rewards = env._bars.ts_ns[days] + CLOSE_DELAY_NS, np.diff(equity, prepend=equity[0])
    add_steps(steps, times, equity, rewards, np.hstack([held, env._prices[days]]), targets)
    fills.add(fills_of_bars(env))
    return Rollout(steps, fills, fees=env.cost)


def baselines_on_bars(policy: Rollout, bundle: Bundle, bars: Bars, stack: VenueStack) -> Baselines:
    def run(actions: Iterable[Any], **changes: Any) -> Rollout:
        env = env_for_bar_bundle(bundle, bars, stack, turbulence_threshold=None, **changes)
        return roll_out_bars(env, _Playback(iter(actions)))

    is_held = np.sign(policy.steps.read(1)["held"])
    twins = [("random", run(np.roll(is_held, shift, axis=0))) for shift in twin_shifts(len(policy))]
    return [("buy_and_hold", _bought_and_held(bundle, bars, stack)), *twins]


def _bought_and_held(bundle: Bundle, bars: Bars, stack: VenueStack) -> Rollout:
    """Each asset gets an equal share of the cash. That of one which lists late waits for it."""
    env = env_for_bar_bundle(bundle, bars, stack, turbulence_threshold=None, allocation="equal")
    is_priced = ~np.isnan(bars.close)
    waiting = (~np.maximum.accumulate(is_priced) & is_priced.any(axis=0)).sum(axis=1)
    reserves = waiting * env.initial_amount / is_priced.any(axis=0).sum()
    return roll_out_bars(env, _Playback(repeat(np.ones(len(bars.names)))), reserves=reserves)


class _Playback:
    """A model that ignores what it sees."""

    def __init__(self, actions: Iterator[Any]) -> None:
        self._actions = actions

    def predict(self, observation: Any, /, *, deterministic: bool = True) -> tuple[Any, None]:
        return next(self._actions), None


def fills_of_bars(env: StockTradingEnv) -> NDArray[np.void]:
    """In the order of the env's trades, each at the first instant at which a venue can fill it."""
    traded = env._traded()
    days, is_buy, assets = np.nonzero(np.stack([traded < 0, traded > 0], axis=1))
    fills = np.zeros(len(days), REPORT_ROW)
    fills["status"], fills["ts_ns"] = Status.FILL.value, env._bars.ts_ns[days] + CLOSE_DELAY_NS + 1
    fills["symbol_id"], fills["side"] = assets + 1, 2 * is_buy - 1
    fills["price"] = np.rint(env._bars.close[days, assets] * SCALE)
    fills["qty"] = np.rint(np.abs(traded[days, assets]) * SCALE)
    rates = np.where(is_buy, np.take(env.buy_cost_pct, assets), np.take(env.sell_cost_pct, assets))
    fills["paid"] = env._bars.close[days, assets] * np.abs(traded[days, assets]) * rates
    fills["order_id"] = np.arange(len(fills)) + 1
    return fills
