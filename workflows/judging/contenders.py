"""What is judged: a bundle or a strategy, with its market. The judge sees only `Contender`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tapewise.service.monitoring.decisions import Pages
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.evaluation.baselines import Baselines
from tapewise.training.evaluation.gains import Period
from tapewise.training.evaluation.rollout import StandIns
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.tasks.position import Scoring
from tapewise.training.evaluation.tasks.registry import BY_RETURN
from tapewise.venue.stack import VenueStack, filling_at
from tapewise.workflows.datasets.dataset import Dataset


class Context(NamedTuple):
    """What a run is set beside."""

    baselines: Baselines
    stressed: Rollout
    costs: dict[str, Any]


class Contender(ABC):
    stack: VenueStack  # the venue of its headline figures
    names: Mapping[int, str | None]  # of the symbols that it trades, by rising id
    data: Dataset
    seen: Sequence[Period] = ()  # by training or validation
    validation_curve: Sequence[tuple[Any, Any]] = ()  # its training's steps, and the return at each
    scoring: Scoring = BY_RETURN
    tries = 1
    has_actions = True
    shuffled_steps = 0  # how many it can afford to run again for each feature

    @abstractmethod
    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout: ...

    @abstractmethod
    def context(self, own: Rollout, harsher: VenueStack) -> Context: ...

    @abstractmethod
    def decisions(self, most_steps: int) -> Pages:
        """The pages of its run on `stack`, for at least so many steps."""

    @property
    def attainable_stack(self) -> VenueStack:
        """Its venue at prices that could be had."""
        return filling_at("next-open", self.stack) if self.stack.profile.fill == "close" else self.stack

    @property
    def notes(self) -> Sequence[str]:
        """On its data."""
        return self.data.tape.notes

    def cautions(self) -> list[str]:
        return []

    def _trained_as(self, bundle: Bundle) -> None:
        manifest = bundle._manifest
        self.seen, self.tries = [Period(*period) for period in manifest.tape.seen], manifest.tries
        self.validation_curve = manifest.validation_curve
