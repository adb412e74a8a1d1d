"""What a task is judged by, and how that is said. Inside, each is a percentage, and more is better."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tapewise.training.evaluation.gains import Gains
from tapewise.venue.formatting import basis_points, percent


@dataclass(frozen=True)
class Measure:
    score: str  # what rounds and trials are picked by
    gain: str = "net return"  # what the verdict is on
    step: str = "step"
    is_cost: bool = False  # a mean over parent orders, in basis points, where a return is a sum

    def pct(self, gains: Gains, total: float) -> float:
        """What an estimate's total or bound stands for."""
        return gains.pct(total) * (gains.opening_equity / gains.moments.steps if self.is_cost else 1)

    def interval_pct(self, gains: Gains, interval: Sequence[float]) -> list[float]:
        return [self.pct(gains, bound) for bound in interval]

    def over_periods(self, scores_pct: Sequence[float]) -> float:
        return fmean(scores_pct) if self.is_cost else sum(scores_pct)

    def score_text(self, pct: float) -> str:
        return basis_points(-100 * pct) if self.is_cost else percent(pct)

    def gain_text(self, *pcts: float) -> str:
        return " to ".join(basis_points(100 * pct, "+") if self.is_cost else percent(pct) for pct in pcts)


RETURN = Measure("return")
MEASURES = {
    "position": RETURN,
    "portfolio": RETURN,
    "quote": Measure("objective"),
    "execute": Measure("shortfall", "saving over the best baseline", "window", is_cost=True),
}
