"""A run's settings. Flags override TAPEWISE_ environment variables, which override the TOML file."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from tapewise.service.engine.bus import DEFAULT_MAX_QUEUE_EVENTS
from tapewise.service.engine.loading import load_strategy
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.system.keys import ADDRESS_VARIABLES, read_secret
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.parent_order import ParentOrder
from tapewise.strategies.tasks.rules import ExecutionAlgorithm
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import quantity
from tapewise.venue.profile import MarginMode, VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.venue.validation import Settings, explained, read_toml

MAIN = "main"  # the name of a run's strategy, if it is given none
MAX_CHALLENGERS = 8  # of one strategy
_MAX_STRATEGIES = 200
_STRATEGY_KEYS = "strategy", "policy", "builder", "params"
_DEFAULT_MAX_DATA_AGE_S = 60.0

T = TypeVar("T")


class VenueConfig(BaseModel):
    """Any other key overrides that key of the venue's profile."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)

    preset: str = "binance_um_futures"  # or a TOML profile
    equity: float = Field(default=10_000.0, gt=0)

    def new_stack(self, trained_on: VenueStack | None = None) -> VenueStack:
        """For a bundle, what is not stated here is as it was in training."""
        stated, overrides = self.model_fields_set, self.model_extra or {}
        equity = trained_on.account().equity() if trained_on and "equity" not in stated else self.equity
        if trained_on is None or "preset" in stated:
            return VenueStack.from_venue(self.preset, 1, equity, **overrides)
        trained = {key: value for key, value in trained_on.profile if key != "fill"}  # the env's is unreal
        with explained(VenueProfile, "venue"):
            return VenueStack(VenueProfile.model_validate(trained | overrides), 1, equity)


class BarsConfig(BaseModel):
    """Any other key says how to read the file."""

    model_config = ConfigDict(extra="allow", frozen=True)

    file: Path


class Margin(Settings):
    """What is None is left as the account has it."""

    leverage: float | None = Field(default=None, ge=1, le=1_000)
    margin_mode: MarginMode | None = None

    def stated(self) -> dict[str, Any]:
        return self.model_dump(include={"leverage", "margin_mode"}, exclude_none=True)


class ExchangeConfig(Margin):
    name: str
    symbols: tuple[str, ...] = ()  # by default, a bundle's
    url: str | None = None
    hostname: str | None = Field(default=None, pattern=r"^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+$")
    demo: bool = False
    book: bool | None = None  # by default, whether a bundle was trained with one
    allow_untested: bool = False

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if self.url and self.hostname:
            raise ValueError("give url or hostname, not both")
        return self


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,39}", name):
        raise InputError(
            f"a strategy's name has up to 40 letters, digits, and any of . + - _, unlike {name[:60]!r}"
        )
    return name


class StrategyConfig(Settings):
    name: Annotated[str, AfterValidator(check_name)]
    strategy: str | None = None
    policy: Path | None = None
    builder: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    symbols: tuple[str, ...] = ()  # by default a bundle's, or else all of the run's
    limits: RiskLimits | None = None
    challenges: str | None = None

    @field_validator("symbols", mode="before")
    @classmethod
    def _listed(cls, symbols: Any) -> Any:
        return [symbols] if isinstance(symbols, str) else symbols

    def check(self) -> None:
        limits = self.limits or RiskLimits()
        for is_wrong, message in (
            (bool(self.strategy) == bool(self.policy), "give a strategy or a policy, and only one"),
            (self.builder and not self.policy, "a builder is for a bundle, and needs a policy"),
            (self.params and self.policy, "params are for a strategy, and a bundle has none"),
            (
                limits.max_twin_gap_bps or limits.max_twin_gap_ms,
                "the twin is the account's, so its limits belong under [limits]",
            ),
        ):
            if is_wrong:
                raise InputError(f"strategy {self.name}: {message}")


class RunConfig(BaseSettings):
    """docs/config.md explains each key."""

    model_config = SettingsConfigDict(
        env_prefix="TAPEWISE_", env_nested_delimiter="__", extra="forbid", frozen=True, allow_inf_nan=False
    )

    tape: Path | None = None
    bars: BarsConfig | None = None
    exchange: ExchangeConfig | None = None
    record: Path | None = None
    state: Path | None = None
    limits: RiskLimits | None = None
    strategy: str | None = None
    policy: Path | None = None
    builder: str | None = None
    strategies: tuple[StrategyConfig, ...] = Field(default=(), max_length=_MAX_STRATEGIES)
    order: ParentOrder | None = None
    algorithm: str | None = None
    allow_mismatch: bool = False
    params: dict[str, Any] = Field(default_factory=dict)
    venue: VenueConfig = VenueConfig()
    speed: float | None = Field(default=None, gt=0)
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=0, le=65_535)
    max_queue_events: int = Field(default=DEFAULT_MAX_QUEUE_EVENTS, ge=1, le=10**8)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"
    webhook: SecretStr | None = None  # such an address usually holds a key
    notify: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    notify_fills: bool = False
    heartbeat: SecretStr | None = None
    heartbeat_seconds: float = Field(default=60.0, ge=1, le=86_400)
    keep: str | None = None

    @field_validator("notify", mode="before")
    @classmethod
    def _split_addresses(cls, addresses: Any) -> Any:
        if not isinstance(addresses, str):
            return addresses
        return json.loads(addresses) if addresses.lstrip().startswith("[") else addresses.split()

    @field_validator("webhook", "heartbeat")
    @classmethod
    def _check_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().lower().startswith(("http://", "https://")):
            raise ValueError("it must start with https:// or http://")
        return url or None

    @model_validator(mode="after")
    def _check_effects(self) -> Self:
        for key, needed in (
            ("notify_fills", "notify"),
            ("heartbeat_seconds", "heartbeat"),
            ("keep", "state"),
        ):
            if getattr(self, key) != RunConfig.model_fields[key].default and not getattr(self, needed):
                raise ValueError(f"{key} needs {needed}")
        return self

    @property
    def listed_strategies(self) -> tuple[StrategyConfig, ...]:
        """Those that trade come first. There is always one, though `doctor` may be given nothing to run."""
        own = {key: getattr(self, key) for key in _STRATEGY_KEYS}
        listed = self.strategies or [StrategyConfig.model_construct(name=MAIN, **own)]
        return tuple(sorted(listed, key=lambda each: each.challenges is not None))

    @property
    def has_strategy(self) -> bool:
        return bool(self.strategies or self.strategy or self.policy or self.algorithm)

    @property
    def account_limits(self) -> RiskLimits | None:
        """With none at all, a paper run has no risk checks."""
        return self.limits or (RiskLimits() if any(each.limits for each in self.strategies) else None)

    def of_trading(self, by_name: Mapping[str, T]) -> list[T]:
        """Without the challengers', which must have no say in how the run is set up."""
        return [
            by_name[own.name] for own in self.listed_strategies if own.name in by_name and not own.challenges
        ]

    def check_what_trades(self) -> None:
        if self.strategies:
            self._check_strategies()
        if self.strategy and self.policy:
            raise InputError("give a strategy or a policy, not both")
        if self.algorithm and self.policy:
            raise InputError("give an algorithm or a bundle, not both")
        if self.algorithm and not self.order:
            raise InputError("an algorithm works a parent order: give one to `tapewise execute`")
        if self.order and (self.strategy or self.bars):
            raise InputError("a parent order is worked by a bundle or an --algorithm, on a tape or a feed")
        if self.order and self.params:
            raise InputError("params are for a strategy, and a parent order has none")
        if self.builder is not None and not self.policy:
            raise InputError("a builder is for a bundle, and needs --policy")

    def new_strategy(self, own: StrategyConfig, symbol_ids: Sequence[int]) -> Strategy:
        """Where no bundle trades."""
        if not (self.order and self.algorithm):
            return load_strategy(str(own.strategy), symbol_ids, own.params)
        if len(symbol_ids) > 1:
            raise InputError("a parent order is for one symbol: give one --symbol, or `tape slice --symbol`")
        return ExecutionAlgorithm(symbol_ids, self.order, self.algorithm)

    @property
    def max_data_age_s(self) -> float:
        """For telling that something is wrong. Only a stated limit applies to each order."""
        return (self.limits and self.limits.max_data_age_seconds) or _DEFAULT_MAX_DATA_AGE_S

    def title(self, is_live: bool) -> str:
        exchange = self.exchange and self.exchange.name + " (demo)" * self.exchange.demo
        source = self.tape or (self.bars and self.bars.file) or exchange
        job = f"{self.order.side} of {quantity(self.order.quantity)} by" if self.order else "run of"
        names = [each.name for each in self.strategies if not each.challenges]
        several = ", ".join(names) if len(names) <= 3 else f"{len(names)} strategies"
        trader = self.strategy or self.algorithm or self.policy or several
        return f"{'Live' if is_live else 'Paper'} {job} {trader} on {source}"

    def _check_strategies(self) -> None:
        if self.order or self.algorithm:
            raise InputError("a parent order is worked by one bundle or algorithm, not by [[strategies]]")
        if stray := next((key for key in _STRATEGY_KEYS if getattr(self, key)), None):
            raise InputError(f"with several strategies, each states its own {stray}, under [[strategies]]")
        names = [each.name for each in self.strategies]
        trading = {each.name: each for each in self.strategies if each.challenges is None}
        for each in self.strategies:
            each.check()
            if names.count(each.name) > 1:
                raise InputError(f"two strategies are called {each.name}: give each a name of its own")
            if each.challenges is None:
                continue
            if each.challenges not in trading:
                raise InputError(
                    f"{each.name} challenges {each.challenges!r}, but those that trade are: "
                    f"{', '.join(trading) or 'none'}"
                )
            if each.limits not in (None, trading[each.challenges].limits):
                raise InputError(
                    f"{each.name} is compared with {each.challenges} under the same limits: remove its own"
                )
            if sum(other.challenges == each.challenges for other in self.strategies) > MAX_CHALLENGERS:
                raise InputError(f"{each.challenges} may have {MAX_CHALLENGERS} challengers at most")


def default_config() -> RunConfig:
    """Whatever the environment says."""
    return RunConfig.model_construct()


def load_config(path: Path | None = None, symbols: Sequence[str] | None = None, **flags: Any) -> RunConfig:
    """A flag that is None was not given. `symbols` are those of the bars, or else of the exchange."""
    from_file = _with_full_paths(read_toml(path), path.parent) if path else {}

    if _names_a_key(from_file):
        raise InputError(
            f"{path} must hold no API key or token: set TAPEWISE_API_KEY and TAPEWISE_API_SECRET, "
            "or TAPEWISE_CONTROL_TOKEN, instead"
        )
    for flag, rival in (
        *permutations(("strategy", "policy", "algorithm", "strategies"), 2),
        ("strategy", "builder"),
        *permutations(("tape", "bars", "exchange"), 2),
    ):
        if flags.get(flag) is not None:
            from_file.pop(rival, None)
    if flags.get("bars") and "file" not in flags["bars"] and "bars" not in from_file:
        raise InputError(f"--{next(iter(flags['bars'])).replace('_', '-')} needs --bars")
    if symbols:
        source = "bars" if flags.get("bars") or "bars" in from_file else "exchange"
        flags[source] = (flags.get(source) or {}) | {"symbols": symbols}

    for key, variable in ADDRESS_VARIABLES.items():
        flags[key] = flags.get(key) or read_secret(variable) or None

    class Layered(RunConfig):
        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return init_settings, env_settings, InitSettingsSource(settings_cls, from_file)

    try:
        with explained(RunConfig, str(path or "bad setting")):
            return Layered(**{name: value for name, value in flags.items() if value is not None})
    except SettingsError as error:
        raise InputError(f"a TAPEWISE_ environment variable is not valid JSON: {error}") from None


def _names_a_key(settings: dict[str, Any]) -> bool:
    exchange = settings.get("exchange")
    names = [*settings, *(exchange if isinstance(exchange, dict) else ())]
    return any(name.lower().endswith(("key", "secret", "password", "token")) for name in names)


def _with_full_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths in a file count from its folder, so that it works from anywhere."""
    if isinstance(settings.get("venue"), str):
        settings["venue"] = {"preset": settings["venue"]}
    if isinstance(settings.get("exchange"), str):
        settings["exchange"] = {"name": settings["exchange"]}
    if isinstance(settings.get("bars"), str):
        settings["bars"] = {"file": settings["bars"]}
    if isinstance(bars := settings.get("bars"), dict) and isinstance(bars.get("file"), str):
        bars["file"] = folder / Path(bars["file"]).expanduser()
    for key in ("tape", "policy", "record", "state"):
        if isinstance(settings.get(key), str):
            settings[key] = folder / Path(settings[key]).expanduser()
    file, _, name = str(settings.get("builder")).rpartition(":")
    if file.endswith(".py"):
        settings["builder"] = f"{folder / Path(file).expanduser()}:{name}"
    venue = settings.get("venue")
    if isinstance(venue, dict) and str(venue.get("preset")).lower().endswith(".toml"):
        venue["preset"] = str(folder / Path(venue["preset"]).expanduser())
    for own in listed if isinstance(listed := settings.get("strategies"), list) else ():
        if isinstance(own, dict) and "strategies" not in own:
            _with_full_paths(own, folder)
    return settings
