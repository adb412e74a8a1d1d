"""A model's episode on bars, in the terms of a venue: equity, positions and fills."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import CLOSE_DELAY_NS
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.manifest import BarManifest
from tapewise.strategies.policy import Model
from tapewise.training.evaluation.rollout import Rollout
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


def roll_out_bars(env: StockTradingEnv, model: Model) -> Rollout:
    observation, _ = env.reset()
    targets, is_over = [], False
    while not is_over:
        observation, _, terminated, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
        targets.append(env._actions.copy())
        is_over = terminated or truncated
    closes_ns, equity = env._bars.ts_ns + CLOSE_DELAY_NS, env._values()
    times, positions = np.append(closes_ns, closes_ns[-1]), env._traded().cumsum(axis=0)
    return Rollout(times, equity, np.diff(equity), positions, np.array(targets), is_liquidated=False)


def fills_of_bars(env: StockTradingEnv) -> NDArray[np.void]:
    """In the order of the env's trades, each at the first instant at which a venue can fill it."""
    traded = env._traded()
    days, is_buy, assets = np.nonzero(np.stack([traded < 0, traded > 0], axis=1))
    fills = np.zeros(len(days), REPORT_ROW)
    fills["status"], fills["ts_ns"] = Status.FILL.value, env._bars.ts_ns[days] + CLOSE_DELAY_NS + 1
    fills["symbol_id"], fills["side"] = assets + 1, 2 * is_buy - 1
    fills["price"] = np.rint(env._bars.close[days, assets] * SCALE)
    fills["qty"] = np.rint(np.abs(traded[days, assets]) * SCALE)
    return fills
