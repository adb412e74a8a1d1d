"""What training, the judge, the gate and a sweep ask of their data."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.builders import BuilderFactory
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.market_data import MarketData
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.strategy import Strategy
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.rounds import Job
from tapewise.training.walk_forward import Fold
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.workflows.parity import Trial

if TYPE_CHECKING:
    from tapewise.workflows.judging.contenders import Contender


class Dataset(MarketData):
    recipe_kind: ClassVar[type[BaseRecipe]]
    overlap_words: ClassVar[tuple[str, str]]  # that it overlaps training's, and what would not
    has_a_step_a_time: ClassVar[bool] = False  # a strategy's run has one step for the prints of a moment

    name: str  # for people
    tape: Tape  # of all of it, by which its windows are planned

    @abstractmethod
    def read(self) -> None:
        """Now, so that bad data is refused before anything is changed."""

    @abstractmethod
    def train(self, job: Job, builder: BuilderFactory | None) -> tuple[Bundle, dict[str, Any]]:
        """A bundle to start from must already fit."""

    @abstractmethod
    def contender(self, bundle: Bundle, stack: VenueStack) -> "Contender":
        """The bundle must already fit."""

    @abstractmethod
    def trials(self, new_stack: Callable[[], VenueStack], bundle: Bundle | None) -> Iterator[Trial]:
        """Of the parity gate: a bundle that fits, or else fixed policies."""

    @abstractmethod
    def windows(self, fold: Fold) -> tuple[Self, Self]:
        """To train on, and to test on."""

    @abstractmethod
    def costs(self, rollout: Rollout, settings: PolicySettings, tape: Tape) -> dict[str, Any]:
        """Where the PnL of a run on that tape of it came from."""

    @abstractmethod
    def instruments_to_judge(self, venue: VenueProfile, recipe: BaseRecipe | None = None) -> list[Instrument]:
        """Those that the flags or a sweep's recipe choose, for a hand-written strategy."""

    def can_run(self, strategy: Strategy, listed: Collection[int]) -> bool:
        return set(getattr(strategy, "symbols", ())) <= set(listed)

    def as_the_env_fills(self, stack: VenueStack) -> VenueStack:
        return stack

    def cautions(self, verdict: str, venue: VenueProfile) -> Iterator[str]:
        """What a reader of a judgement should know of this data."""
        return iter(())

    def identity(self) -> dict[str, Any]:
        """What a sweep must know it by, besides its tape."""
        return {"bars": None}

    def portable(self) -> Self:
        """For another machine, which lacks its files."""
        return self
