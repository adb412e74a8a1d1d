"""What to train, with defaults that learn."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_serializer, model_validator

from tapewise.replay.tape import Tape
from tapewise.strategies.formulas.files import BuiltIn, read_features
from tapewise.strategies.formulas.formula_set import formula_set
from tapewise.training.envs.rebuilding import rule_options
from tapewise.training.envs.threads import MAX_THREADS
from tapewise.training.learning.hyperparameters import Hyperparameters, refuse_for_discrete_actions, spelt
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import plain_name
from tapewise.venue.stack import VenueStack
from tapewise.venue.validation import Settings, explained

_DEFAULT_STEPS = {"ppo": 1_000_000, "sac": 300_000, "dqn": 500_000, "recurrent-ppo": 300_000}
_SHARE_OF_EQUITY = 0.25
# Without it, a policy learns to hold by sending orders that cannot fill, which exchanges punish.
REJECT_PENALTY_SHARE = 0.5e-4


class Lessons(Settings):
    """What training on a tape and on bars have in common."""

    is_always_discrete: ClassVar[bool] = False

    algorithm: Literal["ppo", "sac", "dqn", "recurrent-ppo"] = "ppo"
    steps: int | None = Field(default=None, ge=1, le=10**11)
    seed: int = Field(default=0, ge=0, lt=2**31)
    validation_share: float = Field(default=0.2, gt=0, lt=1)
    # These are left out of a sweep's identity where they are as in release 0.1.0.
    learner: Literal["native", "sb3"] = Field(default="native", exclude_if=lambda own: own == "sb3")
    history: int = Field(default=1, ge=1, le=1_000, exclude_if=lambda own: own == 1)
    set: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda own: not own)
    threads: int = Field(default=1, ge=1, le=MAX_THREADS, exclude=True)  # the bundle does not depend on it

    @model_validator(mode="before")
    @classmethod
    def _choose_learner(cls, given: Any) -> Any:
        return given if given.get("algorithm", "ppo") == "ppo" else {"learner": "sb3"} | given

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """A None was not given."""
        with explained(cls, "bad setting"):
            lessons = cls(**{name: value for name, value in given.items() if value is not None})
        if lessons.learner == "native" and lessons.algorithm != "ppo":
            raise InputError(f"the native learner has only ppo: for {lessons.algorithm}, leave out --learner")
        for name in ("history", "threads") if lessons.learner == "sb3" else ():
            if getattr(lessons, name) > 1:
                raise InputError(f"--{name} needs the native learner, and so ppo")
        return lessons.with_settings(spelt(lessons.set))

    def with_settings(self, given: Mapping[str, Any]) -> Self:
        """In one spelling, so that a checkpoint knows them again."""
        settings = Hyperparameters.of(self.learner, self.algorithm, given)
        if self.is_always_discrete:
            refuse_for_discrete_actions(given)
        return self.model_copy(update={"set": settings.model_dump(mode="json", include={*given})})

    def episode_steps(self, decisions: int) -> int:
        """A length that was stated holds, or is refused."""
        wanted, most = self.hyperparameters.episode_steps, max(decisions // 2, 1)
        if wanted > most and "episode_steps" in self.set:
            raise InputError(
                f"episode_steps can be {most:,} at most, which is half of the decisions to train on"
            )
        return min(wanted, most)

    @property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters.of(self.learner, self.algorithm, self.set)

    @property
    def total_steps(self) -> int:
        return self.steps or _DEFAULT_STEPS[self.algorithm]


class Recipe(Lessons):
    """docs/commands.md explains each key."""

    symbols: tuple[str, ...] = ()  # names or ids; by default, all that trade and are not watched
    decision_interval: str = "2s"
    decide_every: int | None = Field(default=None, ge=1)  # instead of the interval
    position_value: float | None = Field(default=None, gt=0)
    max_offset_ticks: int = Field(default=5, ge=0, le=1_000_000)
    # Left out of a checkpoint's identity at their defaults, as in release 0.1.0.
    features: BuiltIn | dict[str, str] = Field(
        default="stationary", exclude_if=lambda own: own == "stationary"
    )
    reward: str | None = Field(default=None, exclude_if=lambda own: own is None)

    @field_serializer("features")
    def _in_order(self, features: BuiltIn | dict[str, str]) -> Any:
        """Dicts that differ in order alone are equal, but the observations are not."""
        return list(features.items()) if isinstance(features, dict) else features

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """`features` may name a file. Its reward gives way to one that is given."""
        features, reward = read_features(given.get("features") or "stationary")
        reward = reward if given.get("reward") is None else given["reward"]
        formula_set(features if isinstance(features, dict) else {}, reward)  # its messages stand better alone
        return super().checked(
            {**given, "features": features if given.get("features") else None, "reward": reward}
        )

    def symbol_ids(self, tape: Tape) -> list[int]:
        if not (traded := tape._survey.traded):
            raise InputError("the tape has no trades")
        known = {str(i): i for i in traded} | {plain_name(tape.symbols[i].name): i for i in traded}
        for name in self.symbols:
            if not plain_name(name) or plain_name(name) not in known:
                listed = ", ".join(tape.symbols[i].name or str(i) for i in traded)
                raise InputError(f"the tape has no trades of {name!r}; it has {listed}")
        watched = formula_set(self.features if isinstance(self.features, dict) else {}, self.reward).watched
        others = [i for i in traded if plain_name(tape.symbols[i].name) not in watched]
        return sorted({known[plain_name(name)] for name in self.symbols}) or others or traded

    def env_options(self, tape: Tape, symbol_ids: list[int], stack: VenueStack) -> dict[str, Any]:
        """Only `tape` is looked at, so pass the training slice."""
        value = self.position_value or _SHARE_OF_EQUITY * stack.account().equity() / len(symbol_ids)
        options: dict[str, Any] = rule_options(tape, symbol_ids, stack.profile, value) | {
            "features": self.features,
            "reward": self.reward,
            "reference_price": "mid",
            "reject_penalty": REJECT_PENALTY_SHARE * value,
            "max_price_offset_ticks": self.max_offset_ticks,
            "decide_every": self.decide_every,
            "decision_interval": None if self.decide_every else self.decision_interval,
        }
        if self.algorithm == "dqn":
            if len(symbol_ids) > 1:
                raise InputError("dqn trades one symbol: choose it with --symbol, or use ppo or sac")
            size = options["max_position"][symbol_ids[0]]
            options |= {"action_mode": "discrete", "qty": size, "n_open_slots": 0}
        return options
