"""What to train, with defaults that learn."""

import warnings
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_serializer, model_validator

from tapewise.replay.tape import Tape
from tapewise.strategies.formulas.files import BuiltIn, read_features
from tapewise.strategies.formulas.formula_set import formula_set
from tapewise.strategies.settings import DecideOn
from tapewise.strategies.stop_loss import StopLossPct
from tapewise.strategies.tasks.kinds import Amount, Ticks
from tapewise.strategies.tasks.sizes import execution_interval_ns
from tapewise.training.envs.rebuilding import rule_options
from tapewise.training.envs.tasks import refuse_others_options, task_name
from tapewise.training.envs.threads import MAX_THREADS
from tapewise.training.learning.hyperparameters import Hyperparameters, refuse_for_discrete_actions, spelt
from tapewise.training.learning.task_options import REJECT_PENALTY_SHARE, as_portfolio, with_task
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.formatting import exact_span
from tapewise.venue.instruments import plain_name
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import MS_NS, duration_ns
from tapewise.venue.validation import Settings, explained

_DEFAULT_STEPS = {"ppo": 1_000_000, "sac": 300_000, "dqn": 500_000, "recurrent-ppo": 300_000}
_SHARE_OF_EQUITY = 0.25
_INTERVALS = {"position": "2s", "quote": "1s", "execute": "1s", "portfolio": "1m"}
_USUAL_OFFSET_TICKS = 5
_IF_GIVEN = Field(exclude_if=lambda own: own is None)


class BaseRecipe(Settings):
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

    def check_task(self) -> None:
        """Unless that is a bundle's, whose training goes on."""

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
        return Hyperparameters.of(self.learner, self.algorithm, self.set, getattr(self, "task", "position"))

    @property
    def total_steps(self) -> int:
        return self.steps or _DEFAULT_STEPS[self.algorithm]


class Recipe(BaseRecipe):
    """docs/commands.md explains each key."""

    symbols: tuple[str, ...] = ()  # names or ids; by default, all that trade and are not watched
    decision_interval: str | None = None  # by default, its task's
    decide_every: int | None = Field(default=None, ge=1)  # instead of the interval
    position_value: float | None = Field(default=None, gt=0)
    max_offset_ticks: int | None = Field(default=None, ge=0, le=1_000_000)
    # Left out of a checkpoint's identity at their defaults, as in release 0.1.0.
    features: BuiltIn | dict[str, str] = Field(
        default="stationary", exclude_if=lambda own: own == "stationary"
    )
    reward: str | None = Field(default=None, exclude_if=lambda own: own is None)
    task: str = Field(default="position", exclude_if=lambda own: own == "position")
    decide_on: Annotated[DecideOn | None, _IF_GIVEN] = None
    quote_size: Annotated[Amount | None, _IF_GIVEN] = None
    inventory_penalty: Annotated[NonNegativeFloat | None, _IF_GIVEN] = None
    requote_ticks: Annotated[Ticks | None, _IF_GIVEN] = None
    quantity: Annotated[Amount | None, _IF_GIVEN] = None
    within: Annotated[str | None, _IF_GIVEN] = None
    long_only: Annotated[bool | None, _IF_GIVEN] = None
    max_leverage: Annotated[PositiveFloat | None, _IF_GIVEN] = None
    no_trade_band: Annotated[NonNegativeFloat | None, _IF_GIVEN] = None
    shared: Annotated[bool | None, _IF_GIVEN] = None
    stop_loss_pct: Annotated[StopLossPct | None, _IF_GIVEN] = None

    @field_serializer("decision_interval")
    def _as_taken(self, _: str | None) -> str:
        return self.interval

    @field_serializer("max_offset_ticks")
    def _as_released(self, stated: int | None) -> int | None:
        return _USUAL_OFFSET_TICKS if stated is None and self.task == "position" else stated

    @property
    def interval(self) -> str:
        if self.decision_interval or not self.within:
            return self.decision_interval or _INTERVALS[self.task]
        return f"{execution_interval_ns(duration_ns(self.within, '--within')) // MS_NS}ms"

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
        named = {"task": given.get("task") and task_name(given["task"]), "reward": reward}
        named |= {name: given.get(name) or None for name in ("long_only", "shared")}
        recipe = super().checked({**given, **named, "features": features if given.get("features") else None})
        if recipe.decide_every and recipe.decision_interval:
            message = "--decide-every sets the cadence, so --decision-interval does nothing"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return recipe

    def check_task(self) -> None:
        refuse_others_options(self.task, dict(self), "--{}")
        if self.task != "position" and self.algorithm == "dqn":
            raise InputError(f"dqn only goes long or short: for the task {self.task}, use ppo or sac")
        if self.shared and (self.learner != "native" or self.reward or self.task in ("quote", "execute")):
            raise InputError(
                "--shared pays each symbol its own PnL, in the native learner. It takes the task position or "
                "portfolio, and no reward formula"
            )
        if self.task == "portfolio" and self.max_offset_ticks:
            raise InputError(
                "--max-offset-ticks does not go with --task portfolio, which sends market orders"
            )
        if self.task != "execute":
            return
        if not (self.quantity and self.within):
            raise InputError("--task execute needs a usual order: give --quantity, and --within such as 10m")
        if self.position_value or "episode_steps" in self.set:
            flag = "--position-value" if self.position_value else "--set episode_steps"
            raise InputError(
                f"{flag} does not go with --task execute, whose episode is one order of --quantity"
            )

    def on(self, tape: Tape) -> Self:
        """On candles, it decides once a candle unless it says otherwise."""
        if not tape.candle_ns or self.decision_interval or self.decide_every:
            return self
        return self.model_copy(update={"decision_interval": exact_span(tape.candle_ns)})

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

    def value_a_symbol(self, stack: VenueStack, symbols: int) -> float:
        return self.position_value or _SHARE_OF_EQUITY * stack.account().equity() / symbols

    def env_options(self, tape: Tape, symbol_ids: list[int], stack: VenueStack) -> dict[str, Any]:
        """Only `tape` is looked at, so pass the training slice."""
        value = self.value_a_symbol(stack, len(symbol_ids))
        has_book = tape._survey.has(Kind.LEVEL, *symbol_ids)
        options: dict[str, Any] = rule_options(tape, symbol_ids, stack.profile, value) | {
            "features": self.features,
            "reward": self.reward,
            "reference_price": "mid",
            "reject_penalty": REJECT_PENALTY_SHARE * value,
            "max_price_offset_ticks": self._as_released(self.max_offset_ticks),
            "decide_every": self.decide_every,
            "decision_interval": None if self.decide_every else self.interval,
            "decide_on": self.decide_on
            or ("any" if has_book and self.task in ("quote", "execute") else "trades"),
            "shared": bool(self.shared),
            "stop_loss_pct": self.stop_loss_pct,
        }
        if self.task == "portfolio":
            return as_portfolio(options, dict(self), len(symbol_ids), stack.account().equity())
        if self.task != "position":
            return with_task(options, dict(self), tape, symbol_ids, stack)
        if self.algorithm == "dqn":
            if len(symbol_ids) > 1:
                raise InputError("dqn trades one symbol: choose it with --symbol, or use ppo or sac")
            size = options["max_position"][symbol_ids[0]]
            options |= {"action_mode": "discrete", "qty": size, "n_open_slots": 0}
        return options
