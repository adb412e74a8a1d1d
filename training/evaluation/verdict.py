"""`edge`, `loses` or `no evidence`, and why. docs/judging.md has the rules, and how often they err."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

from tapewise.training.evaluation.gains import Gains
from tapewise.training.evaluation.intervals import Estimate
from tapewise.training.evaluation.measures import RETURN, Measure
from tapewise.training.evaluation.scores import Moments, deflated_sharpe
from tapewise.venue.formatting import counted, duration, percent, percent_range, share
from tapewise.venue.units import DAY_NS

MIN_STEPS = 30
# A fifth of the 2.5% that we promise: a policy that buys dips passes such a test three times too often.
_CHANCE = 0.005
_DEFLATED_PROBABILITY = 0.95
_POWER = 0.8


@dataclass(frozen=True)
class Case:
    gains: Gains  # of the steps that are judged
    tries: int = 1
    seen_share: float = 0.0  # of the run's steps, those that training or validation saw
    includes_seen: bool = False  # too few were unseen to judge them alone
    is_at_next_open: bool = False
    is_liquidated: bool = False
    seeds: Sequence[Moments] = ()  # where the gains are the mean of several
    measure: Measure = RETURN

    def figures(self) -> dict[str, Any]:
        doubts, (_, high) = list(self._doubts()), self._net.interval()
        if self.gains.timed_steps >= MIN_STEPS and high < 0:
            verdict, reasons = "loses", [f"{self._net_in_words()}, lies below zero."]
        elif doubts:
            verdict, reasons = "no evidence", [*doubts, *self._data_needed_in_words()]
        else:
            verdict, reasons = "edge", list(self._grounds())
        if self.seen_share and not self.includes_seen:
            steps = counted(round(self.gains.moments.steps), self.measure.step)
            reasons.insert(0, f"Only the {steps} that training and validation never saw are judged.")
        return {
            "verdict": verdict,
            "reasons": reasons,
            "evidence": self._evidence(),
            "deflation": self._deflation,
        }

    @cached_property
    def _net(self) -> Estimate:
        return self.gains.net()

    @cached_property
    def _beyond_drift(self) -> Estimate:
        return self.gains.beyond_drift()

    @cached_property
    def _deflation(self) -> dict[str, float]:
        return deflated_sharpe(self.seeds or [self.gains.moments], self.tries * max(len(self.seeds), 1))

    @cached_property
    def _weaker(self) -> Estimate:
        return min(
            self._net, self._beyond_drift, key=lambda own: own.score - own.hurdle(_CHANCE / self.tries)
        )

    def _doubts(self) -> Iterator[str]:
        net, beyond, weaker, tries = self._net, self._beyond_drift, self._weaker, self.tries
        pct, steps = self.gains.pct, f"{self.measure.step}s"
        if self.includes_seen:
            yield (
                f"Training or validation saw {share(self.seen_share)} of these {steps}, "
                "and only data that they never saw can show an edge."
            )
        if self.is_liquidated:
            yield "The account was liquidated."
        if self.gains.timed_steps < MIN_STEPS:
            yield f"A verdict needs {MIN_STEPS} {steps} at different times, and has {self.gains.timed_steps}."
            return
        if net.interval()[0] <= 0:
            yield f"{self._net_in_words()}, includes zero."
        elif beyond.interval()[0] <= 0:
            yield (
                f"Its mean position earned {percent(pct(net.total - beyond.total))} from the market's drift. "
                f"Without that the gain is {percent(pct(beyond.total))}, with a 95% interval of "
                f"{percent_range(self.gains.interval_pct(beyond))}."
            )
        elif weaker.score <= (hurdle := weaker.hurdle(_CHANCE / tries)):
            after = f" after {tries:,} tries" if tries > 1 else ""
            yield f"{self._score_in_words()}, and an edge{after} needs {hurdle:.2f}."
        if tries > 1 and net.total > 0 and self._deflation["probability"] < _DEFLATED_PROBABILITY:
            yield (
                f"As the best of {self._deflation['trials']:,} tries, its Sharpe ratio is only "
                f"{share(min(self._deflation['probability'], 0.94))} likely to be above luck, and an edge "
                f"needs {_DEFLATED_PROBABILITY:.0%}."
            )

    def _grounds(self) -> Iterator[str]:
        yield f"{self._net_in_words()}, lies above zero."
        if not self.measure.is_cost:  # buys and sells are paired, so drift has cancelled out
            left = percent(self.gains.pct(self._beyond_drift.total))
            yield f"Without what its mean position earned from the market's drift, {left} remains."
        after = f"after {self.tries:,} tries" if self.tries > 1 else "if it is the only one tried"
        hurdle = self._weaker.hurdle(_CHANCE / self.tries)
        yield f"{self._score_in_words()}, where {hurdle:.2f} are enough {after}."

    def _net_in_words(self) -> str:
        start = "With orders filled at the next open, the" if self.is_at_next_open else "The"
        interval = self.measure.gain_text(*self._interval(self._net))
        return f"{start} 95% interval of the {self.measure.gain}, {interval}"

    def _interval(self, estimate: Estimate) -> list[float]:
        return self.measure.interval_pct(self.gains, estimate.interval())

    def _score_in_words(self) -> str:
        gain = "net gain" if self._weaker is self._net else "gain beyond the drift"
        gain = "saving" if self.measure.is_cost else gain
        return f"The {gain} is {self._weaker.score:,.2f} standard errors"

    def _data_needed(self) -> tuple[int, float] | None:
        """In steps and days: for a gain of this size a step to be called an edge four times in five."""
        score, gains, normal = min(self._net.score, self._beyond_drift.score), self.gains, NormalDist()
        if score < 1e-3 or gains.timed_steps < 2:
            return None
        times = ((normal.inv_cdf(_POWER) - normal.inv_cdf(_CHANCE / self.tries)) / score) ** 2
        if self._weaker.score <= (hurdle := self._weaker.hurdle(_CHANCE / self.tries)):
            times = max(times, (hurdle / self._weaker.score) ** 2)  # a short run has a higher hurdle
        times = max(times, MIN_STEPS / gains.timed_steps)
        return math.ceil(times * gains.moments.steps), times * gains.span_ns / DAY_NS

    def _data_needed_in_words(self) -> Iterator[str]:
        needed = self._data_needed()
        if needed and (self.includes_seen or needed[0] > self.gains.moments.steps):
            steps, span = int(float(f"{needed[0]:.2g}")), duration(needed[1])
            unseen = f"{steps:,} unseen {self.measure.step}s"
            yield f"A real gain of this size would need about {unseen}, or {span}."

    def _evidence(self) -> dict[str, Any]:
        steps_needed, days_needed = self._data_needed() or (None, None)
        pct = partial(self.measure.pct, self.gains)
        return {
            "steps": round(self.gains.moments.steps),
            "days": self.gains.span_ns / DAY_NS,
            "seen_share": self.seen_share,
            "tries": self.tries,
            "return_pct": pct(self._net.total),
            "return_interval_pct": self._interval(self._net),
            "drift_pct": pct(self._net.total - self._beyond_drift.total),
            "beyond_drift_pct": pct(self._beyond_drift.total),
            "beyond_drift_interval_pct": self._interval(self._beyond_drift),
            "standard_errors": self._weaker.score,
            "standard_errors_needed": self._weaker.hurdle(_CHANCE / self.tries),
            "steps_needed": steps_needed,
            "days_needed": days_needed,
        }
