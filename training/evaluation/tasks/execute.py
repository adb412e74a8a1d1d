"""The scoring of the execute task.

The tape is cut into windows, each as long as an order and a few decisions. Every window is bought in one run
and sold in another, so that the market's drift cancels. A short tape is also cut at other offsets. A step of
the result is a window, and its gain is minus the mean shortfall there, as a share of an order's value.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.row_file import RowFile
from tapewise.replay.rules import trading_ns
from tapewise.replay.tape import Tape
from tapewise.strategies.engine.parent import PARENT_NOTES
from tapewise.strategies.models import Model
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.tasks.kinds import ExecuteTask
from tapewise.strategies.tasks.parent_order import OrderSeries, size_caution
from tapewise.strategies.tasks.rules import ALGORITHMS
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.training.evaluation.baselines import BaselineJob, Baselines
from tapewise.training.evaluation.intervals import Estimate
from tapewise.training.evaluation.rollout import StandIns, follow_baseline, roll_out
from tapewise.training.evaluation.scores import Floats
from tapewise.training.evaluation.steps import Rollout, add_steps, step_row
from tapewise.training.evaluation.tasks.position import NewEnv, Scoring
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import share, span
from tapewise.venue.messages import BUY, SELL
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE, SECOND_NS

BASELINES = {name.replace("-", "_"): baseline for name, baseline in ALGORITHMS.items()}
_MEANS = PARENT_NOTES[1:]
_WINDOW = np.dtype(
    [("window", "i8"), ("start_ns", "i8"), ("orders", "i8"), *((name, "f8") for name in _MEANS)]
)
_PAIRS_WANTED, _MOST_OFFSETS = 400, 8
_AMPLE = 1_000  # times the equity: thousands of orders in a row would wear one account down
_PACE_POINTS = 10
_BPS = 10_000


class ExecuteScoring(Scoring):
    is_one_run = False

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        assert isinstance(settings.task, ExecuteTask)
        self._task = settings.task
        self._volume_share = 0.0

    def stack_for_runs(self, stack: VenueStack) -> VenueStack:
        return VenueStack(stack.profile, 1, min(_AMPLE * stack.account().equity(), 1e12))

    def run(self, env: StreamedEnv, model: Model, stand_ins: StandIns | None = None) -> Rollout:
        return self._in_pairs(env, lambda: roll_out(env, model))

    def baseline_jobs(
        self, own: Rollout, tape: Tape, stack: VenueStack, new_env: NewEnv
    ) -> list[BaselineJob]:
        def run(name: str, _: Tape) -> tuple[str, Rollout]:
            env = new_env(tape)
            return name, self._in_pairs(env, partial(follow_baseline, env, BASELINES[name]))

        [symbol_id] = self.settings.symbol_ids
        volume = (
            tape._survey[symbol_id].quantity
            / SCALE
            * self._task.within_ns
            / (trading_ns(tape, symbol_id) or 1)
        )
        self._volume_share = self._task.quantity / volume if volume else 0.0
        return [partial(run, name) for name in BASELINES]

    def doing_nothing(self, own: Rollout) -> Baselines:
        return []

    def lead(self, own: Rollout, baselines: Baselines) -> Rollout:
        return _rollout_of(_less(own, _best(baselines)[1]), own.by_decision)

    def completed(
        self, figures: dict[str, Any], own: Rollout, baselines: Baselines, stressed: Rollout
    ) -> dict[str, Any]:
        for name, rollout in baselines:
            savings = -_less(own, rollout)["shortfall_bps"]
            saving = Estimate.of(savings / len(savings))
            leads = {"saving_bps": saving.total, "saving_interval_bps": list(saving.interval())}
            figures["baselines"][name] |= self._means(rollout) | leads
        costs = _windows(own)["shortfall_bps"]
        return (
            {name: value for name, value in figures.items() if name != "pnl"}
            | self._means(own)
            | {
                "shortfall_interval_bps": list(Estimate.of(costs / len(costs)).interval()),
                "stressed_shortfall_bps": self._means(stressed)["shortfall_bps"],
                "best_baseline": _best(baselines)[0],
                "parent_orders": int(_windows(own)["orders"].sum()),
                "quantity": self._task.quantity,
                "within_seconds": self._task.within_ns / SECOND_NS,
                "volume_share": self._volume_share,
            }
        )

    def has_collapsed(self, targets: Floats) -> bool:
        return False

    def cautions(self, figures: Mapping[str, Any], targets: Floats | None) -> Iterator[str]:
        yield from filter(None, [size_caution(figures["volume_share"])])
        if figures["filled_share"] < 0.995:
            yield f"only {share(figures['filled_share'])} filled, and the rest is valued at the mid"

    def _means(self, rollout: Rollout) -> dict[str, Any]:
        means: dict[str, Any] = {name: float(_windows(rollout)[name].mean()) for name in _MEANS}
        return means | {"pace": _pace(rollout.by_decision, self._task.within_ns)}

    def _in_pairs(self, env: StreamedEnv, play: Callable[[], Rollout]) -> Rollout:
        within_ns, (first_ns, last_ns) = self._task.within_ns, env._feed.span_ns
        offsets = min(math.ceil(_PAIRS_WANTED * within_ns / max(last_ns - first_ns, 1)), _MOST_OFFSETS)
        pairs, sample = [], None
        for offset in range(offsets):
            sides = []
            for side in (BUY, SELL):
                env.orders = OrderSeries(side, within_ns * offset // offsets)
                sides.append(_orders_in(rollout := play(), within_ns))
                sample = sample or rollout
            for own, other in (sides, sides[::-1]):
                pairs.append(own[np.isin(own["window"], other["window"])])
        if not (sample and len(orders := np.concatenate(pairs))):
            raise InputError(
                f"no order of {span(within_ns)} fits in the tape, after any time that its formulas need. "
                "Use a longer tape, or a shorter --within"
            )
        return _rollout_of(_by_window(orders), sample)


def _orders_in(run: Rollout, within_ns: int) -> NDArray[np.void]:
    """Those whose deadline it reached."""
    parts = []
    for rows in run.steps.chunks():
        notes = rows["notes"][:, 0]
        firsts = np.flatnonzero(np.diff(notes[:, 0], prepend=-1))
        part = np.ones(len(firsts), _WINDOW)
        part["start_ns"] = rows["ts_ns"][firsts]
        for name, column in zip(PARENT_NOTES, notes[np.append(firsts[1:], 0) - 1].T, strict=True):
            part[name] = column
        parts.append(part)
    pieces = np.concatenate(parts)  # an order may lie in several chunks
    firsts = np.flatnonzero(np.diff(pieces["window"], prepend=-1))
    orders = pieces[np.append(firsts[1:], 0) - 1]
    orders["start_ns"] = pieces["start_ns"][firsts]
    kept: NDArray[np.void] = orders[
        (orders["window"] > 0) & (orders["start_ns"] + within_ns <= run.last["ts_ns"])
    ]
    return kept


def _by_window(orders: NDArray[np.void]) -> NDArray[np.void]:
    numbers, places, counts = np.unique(orders["window"], return_inverse=True, return_counts=True)
    windows = np.zeros(len(numbers), _WINDOW)
    windows["window"], windows["orders"], windows["start_ns"] = numbers, counts, orders["start_ns"].max()
    np.minimum.at(windows["start_ns"], places, orders["start_ns"])
    for name in _MEANS:
        windows[name] = np.bincount(places, orders[name]) / counts
    return windows


def _rollout_of(windows: NDArray[np.void], sample: Rollout) -> Rollout:
    """Its equity starts at the number of windows, so that its return is minus their mean shortfall."""
    steps, gains = RowFile(step_row(0)), np.append(0.0, -windows["shortfall_bps"] / _BPS)
    times = np.append(windows["start_ns"], sample.last["ts_ns"])
    add_steps(steps, times, len(windows) + gains.cumsum(), gains, np.empty((len(gains), 0)), math.nan)
    return replace(sample, steps=steps, windows=windows, sample_run=sample)


def _windows(rollout: Rollout) -> NDArray[np.void]:
    assert rollout.windows is not None
    return rollout.windows


def _less(own: Rollout, other: Rollout) -> NDArray[np.void]:
    """The windows that both have, with the difference of their shortfalls."""
    ours, theirs = _windows(own), _windows(other)
    _, at_ours, at_theirs = np.intersect1d(ours["window"], theirs["window"], return_indices=True)
    shared: NDArray[np.void] = ours[at_ours]
    shared["shortfall_bps"] -= theirs["shortfall_bps"][at_theirs]
    return shared


def _best(baselines: Baselines) -> tuple[str, Rollout]:
    return max(baselines, key=lambda pair: pair[1].return_pct)


def _pace(run: Rollout, within_ns: int) -> list[float]:
    """The mean share that had filled after each tenth of the time."""
    starts = _orders_in(run, within_ns)["start_ns"]
    times = starts[:, None] + np.arange(1, _PACE_POINTS + 1) * within_ns // _PACE_POINTS
    filled = np.zeros(times.shape)
    for rows in run.steps.chunks():
        known_ns = np.maximum.accumulate(rows["ts_ns"])
        places = np.searchsorted(known_ns, times[is_later := times >= known_ns[0]], "right") - 1
        filled[is_later] = rows["notes"][places, 0, PARENT_NOTES.index("filled_share")]
    return [float(mean) for mean in filled.mean(axis=0)] if len(starts) else []
