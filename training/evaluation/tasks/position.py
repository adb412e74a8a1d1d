"""The scoring of the position task. The others change what they must."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.collapse import COLLAPSED_SHARE, asks_for_one_position
from tapewise.strategies.models import Model
from tapewise.strategies.settings import PolicySettings
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.training.evaluation.baselines import BaselineJob, Baselines, baseline_jobs, staying_flat
from tapewise.training.evaluation.measures import MEASURES
from tapewise.training.evaluation.rollout import StandIns, roll_out
from tapewise.training.evaluation.scores import Floats
from tapewise.training.evaluation.steps import Rollout
from tapewise.venue.stack import VenueStack

NewEnv: TypeAlias = Callable[[Tape], StreamedEnv]  # with the policy's settings, but no builder


class Scoring:
    is_one_run = True  # and so reads its tape once, and can have its features shuffled

    def __init__(self, settings: PolicySettings) -> None:
        self.settings, self.measure = settings, MEASURES[settings.task.name]

    def stack_for_runs(self, stack: VenueStack) -> VenueStack:
        return stack.copy()

    def run(self, env: StreamedEnv, model: Model, stand_ins: StandIns | None = None) -> Rollout:
        return roll_out(env, model, stand_ins)

    def baseline_jobs(
        self, own: Rollout, tape: Tape, stack: VenueStack, new_env: NewEnv
    ) -> list[BaselineJob]:
        return baseline_jobs(own, self.settings, tape, stack, list(range(len(self.settings.symbols))))

    def doing_nothing(self, own: Rollout) -> Baselines:
        return [("flat", staying_flat(own))]

    def lead(self, own: Rollout, baselines: Baselines) -> Rollout:
        """What the verdict is on."""
        return own

    def details(self, own: Rollout, costs: Mapping[str, Any]) -> dict[str, Any]:
        """Figures of any strategy that has this task's planner."""
        return {}

    def completed(
        self, figures: dict[str, Any], own: Rollout, baselines: Baselines, stressed: Rollout
    ) -> dict[str, Any]:
        return figures

    def has_collapsed(self, targets: Floats) -> bool:
        return asks_for_one_position(targets)

    def cautions(self, figures: Mapping[str, Any], targets: Floats | None) -> Iterator[str]:
        """`targets` are None for a strategy that has no actions."""
        if targets is not None and self.has_collapsed(targets):
            yield f"the policy has collapsed to one action, in {COLLAPSED_SHARE:.0%} of its steps or more"
        held = figures["baselines"].get("buy_and_hold")
        if held and figures["verdict"] == "edge" and figures["return_pct"] <= held["return_pct"]:
            yield "buying and holding earned at least as much"
