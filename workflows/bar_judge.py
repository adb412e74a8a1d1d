"""A verdict on a bar bundle. It needs the service too, since only a venue can fill at the next open."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from statistics import fmean
from typing import Any

import numpy as np

from tapewise.replay.bars.bars import Bars
from tapewise.replay.source import Progress, no_progress
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.evaluation.baselines import shifted
from tapewise.training.evaluation.judge import RANDOM_TWINS, Evaluation, brief, judged, warnings_of
from tapewise.training.evaluation.rollout import Curve, Rollout
from tapewise.training.stocks.rollout import env_for_bar_bundle, fills_of_bars, roll_out_bars
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.venue.stack import VenueStack, filling_at
from tapewise.venue.units import whole_number
from tapewise.workflows.bar_paper import play_on_paper

_DEAREST = 0.99


def judge_on_bars(
    bundle: Bundle, bars: Bars, stack: VenueStack, trials: int = 1, progress: Progress = no_progress
) -> Evaluation:
    """The bundle must already fit the bars."""
    trials, env = whole_number(trials, "trials", 1, 10**9), env_for_bar_bundle(bundle, bars, stack)
    policy, fills = roll_out_bars(env, bundle), fills_of_bars(env)
    progress(1, 4)
    runs = _baselines(bundle, bars, stack, policy)
    progress(2, 4)
    later, next_open = _at_next_open(env, bundle, stack, policy)
    progress(3, 4)
    doubled = {
        key: np.minimum(2 * np.array(getattr(env, key)), _DEAREST)
        for key in ("buy_cost_pct", "sell_cost_pct")
    }
    stressed = roll_out_bars(env_for_bar_bundle(bundle, bars, stack, **doubled), bundle)

    net = env.account_value - env.initial_amount
    figures = judged(policy, fills, trials) | {
        "pnl": {"price_moves": net + env.cost, "fees": 0.0 - env.cost, "net": net},
        "baselines": {name: scores for name, (_, scores) in runs.items()},
        "stressed_return_pct": stressed.return_pct,
        "next_open": next_open,
    }
    figures["warnings"] = [*warnings_of(bundle, policy, len(fills)), *_cautions(figures, bars)]
    curves = {"next_open": later} | {name: run for name, (run, _) in runs.items()}
    # A position changes at its bar's close, which is where its step begins.
    held = np.vstack([policy.positions[1:], policy.positions[-1:]])
    return Evaluation(figures, replace(policy, positions=held), curves, fills, bars.symbol_ids)


class _Playback:
    """A model that ignores what it sees."""

    def __init__(self, actions: Iterator[Any]) -> None:
        self._actions = actions

    def predict(self, observation: Any, /, *, deterministic: bool = True) -> tuple[Any, None]:
        return next(self._actions), None


def _baselines(
    bundle: Bundle, bars: Bars, stack: VenueStack, policy: Rollout
) -> dict[str, tuple[Curve, dict[str, float]]]:
    def run(actions: Iterator[Any], **changes: Any) -> tuple[Curve, dict[str, float]]:
        env = env_for_bar_bundle(bundle, bars, stack, turbulence_threshold=None, **changes)
        curve = roll_out_bars(env, _Playback(actions))
        return curve, brief(curve, fills_of_bars(env))

    ones, rng = np.ones(len(bars.names)), np.random.default_rng(0)
    twins = [run(iter(shifted(np.sign(policy.positions), rng))) for _ in range(RANDOM_TWINS)]
    return {
        "flat": run(repeat(0 * ones)),
        "buy_and_hold": run(repeat(ones), allocation="equal"),
        "random": (twins[0][0], {name: fmean(scores[name] for _, scores in twins) for name in twins[0][1]}),
    }


def _at_next_open(
    env: StockTradingEnv, bundle: Bundle, stack: VenueStack, at_close: Rollout
) -> tuple[Curve, dict[str, Any]]:
    paper = filling_at("next-open", stack)
    equity = np.append(play_on_paper(env, bundle, paper).values, paper._simulator.equity_at_mark())
    curve, fills = Curve(at_close.ts_ns, equity, np.diff(equity)), paper._simulator.fill_rows()
    own = judged(curve, fills, trials=1)
    kept = {name: own[name] for name in ("fills", "verdict", "return_interval_pct")}
    return curve, brief(curve, fills) | kept | {"cost_pct": at_close.return_pct - curve.return_pct}


def _cautions(figures: dict[str, Any], bars: Bars) -> Iterator[str]:
    if np.isnan(bars.open[~np.isnan(bars.close)]).mean() > 0.5:
        yield "the bars lack usable opens, so the figures for the next open are those for the next close"
    if figures["verdict"] == "edge" and figures["next_open"]["verdict"] != "edge":
        yield "the edge rests on trading at the close just seen, which no real order can"
    if (
        figures["verdict"] == "edge"
        and figures["return_pct"] <= figures["baselines"]["buy_and_hold"]["return_pct"]
    ):
        yield "buying and holding earned at least as much"
