"""The scoring of the portfolio task."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from tapewise.replay.tape import Tape
from tapewise.strategies.engine.baselines import Baseline
from tapewise.training.evaluation.baselines import BaselineJob, plain_envs
from tapewise.training.evaluation.rollout import follow_baseline
from tapewise.training.evaluation.scores import Floats
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.tasks.position import NewEnv, Scoring
from tapewise.venue.stack import VenueStack

_BASELINES = {"equal_weight": Baseline.EQUAL_WEIGHT, "buy_and_hold": Baseline.BUY_AND_HOLD}


class PortfolioScoring(Scoring):
    def baseline_jobs(
        self, own: Rollout, tape: Tape, stack: VenueStack, new_env: NewEnv
    ) -> list[BaselineJob]:
        tasks = dict.fromkeys(
            self.settings.symbols, self.settings.task.model_copy(update={"max_weight": 1.0})
        )
        plain_env = plain_envs(own, self.settings, tape, stack, task=tasks)

        def run(name: str, streamed: Tape) -> tuple[str, Rollout]:
            return name, follow_baseline(plain_env(streamed), _BASELINES[name])

        return [partial(run, name) for name in _BASELINES]

    def cautions(self, figures: Mapping[str, Any], targets: Floats | None) -> Iterator[str]:
        yield from super().cautions(figures, targets)
        equal = figures["baselines"]["equal_weight"]
        if figures["verdict"] == "edge" and figures["return_pct"] <= equal["return_pct"]:
            yield "equal weights earned at least as much"
