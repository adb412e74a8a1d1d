"""The scoring of the quote task."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tapewise.replay.tape import Tape
from tapewise.strategies.engine.baselines import Baseline
from tapewise.strategies.models import Model
from tapewise.strategies.tasks.kinds import QuoteTask
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.training.evaluation.baselines import BaselineJob, Baselines
from tapewise.training.evaluation.gains import MAX_STRETCHES
from tapewise.training.evaluation.intervals import Estimate
from tapewise.training.evaluation.rollout import StandIns, follow_baseline, roll_out
from tapewise.training.evaluation.scores import Floats
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.tasks.position import NewEnv, Scoring
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SECOND_NS

_BASELINES = {"fixed_spread": Baseline.FIXED_SPREAD, "glft": Baseline.GLFT}
_EDGES_TICKS = np.unique(np.append(0, np.round(2 ** np.arange(0, 31, 0.25))))
_BPS = 10_000


class QuoteScoring(Scoring):
    def run(self, env: StreamedEnv, model: Model, stand_ins: StandIns | None = None) -> Rollout:
        return _with_penalty(roll_out(env, model, stand_ins), env)

    def baseline_jobs(
        self, own: Rollout, tape: Tape, stack: VenueStack, new_env: NewEnv
    ) -> list[BaselineJob]:
        def run(name: str, streamed: Tape) -> tuple[str, Rollout]:
            env = new_env(streamed)
            return name, _with_penalty(follow_baseline(env, _BASELINES[name]), env)

        return [partial(run, name) for name in _BASELINES]

    def details(self, own: Rollout, costs: Mapping[str, Any]) -> dict[str, Any]:
        """Shares are of the time, as each decision left the quotes. Inventory counts in quote sizes."""
        sizes = np.array([task.quote_size for task in self._tasks])
        time, by_distance, held = np.zeros(4), np.zeros((2, len(_EDGES_TICKS))), np.zeros(3)
        for before, after in own.spans():
            seconds = np.maximum(after["ts_ns"] - before["ts_ns"], 0)[:, None, None] / SECOND_NS
            ticks, at_touch, filled = np.moveaxis(after["notes"].reshape(len(after), len(sizes), 2, 3), -1, 0)
            is_quoted, quotes = ticks > 0, after["held"] / sizes
            kinds = np.ones_like(ticks), is_quoted, at_touch, is_quoted & is_quoted[..., ::-1]
            time += [(seconds * kind).sum() for kind in kinds]
            places = np.searchsorted(_EDGES_TICKS[:-1], ticks[is_quoted])
            for sums, values in zip(by_distance, (seconds * is_quoted, filled / sizes[:, None]), strict=True):
                sums += np.bincount(places, values[is_quoted], len(sums))
            held += quotes.size, quotes.sum(), np.square(quotes).sum()
        count, total, squares = held.tolist()
        quoted, at_touch_share, two_sided = (time[1:] / (time[0] or 1)).tolist()
        turnover = own.turnover
        return {
            "quoting": {
                "spread_bps": _BPS * costs["pnl"]["spread"] / turnover if turnover else None,
                "inventory_mean": total / count,
                "inventory_std": max(squares / count - (total / count) ** 2, 0.0) ** 0.5,
                "inventory_max": max(float(np.abs(rows["held"] / sizes).max()) for _, rows in own.spans()),
                "quoted_share": quoted,
                "two_sided_share": two_sided,
                "at_touch_share": at_touch_share,
                "by_distance": [
                    {"up_to_ticks": edge, "seconds": spent, "fills_a_minute": 60 * fills / spent}
                    for edge, spent, fills in zip(_EDGES_TICKS.tolist(), *by_distance.tolist(), strict=True)
                    if spent
                ],
            }
        }

    def completed(
        self, figures: dict[str, Any], own: Rollout, baselines: Baselines, stressed: Rollout
    ) -> dict[str, Any]:
        briefs, stride = figures["baselines"], -(-len(own) // MAX_STRETCHES)
        gains = _objective_pct(own, stride, len(own))
        for name, rollout in baselines:
            lead = Estimate.of(gains - _objective_pct(rollout, stride, len(own)))
            briefs[name] |= {"lead_pct": lead.total, "lead_interval_pct": list(lead.interval())}
        for name, rollout in [*self.doing_nothing(own), *baselines]:
            briefs[name]["objective_pct"] = rollout.score_pct
        task, tick = self._tasks[0], self.settings.symbols[self.settings.symbol_ids[0]].action.tick_size
        half_spread, skew = task.closed_form()
        return figures | {
            "objective_pct": own.score_pct,
            "inventory_penalty": task.inventory_penalty,
            "closed_form": {"half_spread_ticks": half_spread / tick, "skew_ticks": skew / tick},
        }

    def has_collapsed(self, targets: Floats) -> bool:
        return False

    def cautions(self, figures: Mapping[str, Any], targets: Floats | None) -> Iterator[str]:
        for name in (name for name in _BASELINES if figures["baselines"][name]["lead_interval_pct"][1] < 0):
            yield f"the baseline {name.replace('_', '-')} did better"

    @property
    def _tasks(self) -> list[QuoteTask]:
        tasks = (self.settings.symbols[i].task for i in self.settings.symbol_ids)
        return [task for task in tasks if isinstance(task, QuoteTask)]


def _with_penalty(rollout: Rollout, env: StreamedEnv) -> Rollout:
    pnl = float(rollout.last["equity"] - rollout.first["equity"])
    return replace(rollout, penalty=round(pnl - env._episode.objective, 8))


def _objective_pct(rollout: Rollout, stride: int, steps: int) -> Floats:
    """By stretch of steps. What a run earns beyond so many counts with the last."""
    sums, done = np.zeros(-(-steps // stride)), 0
    for _, rows in rollout.spans():
        places = np.minimum((done + np.arange(len(rows))) // stride, len(sums) - 1)
        sums, done = sums + np.bincount(places, rows["reward"], len(sums)), done + len(rows)
    return 100 * sums / float(rollout.first["equity"])
