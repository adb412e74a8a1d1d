"""What the single and the batched stock env share: settings, bars and a fresh episode."""

import math
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Bars, carried_forward
from tapewise.strategies.bars.portfolio import observe
from tapewise.strategies.bars.settings import Allocation, BarSettings
from tapewise.strategies.formulas.files import BuiltIn
from tapewise.training.envs.setup import space_like
from tapewise.training.stocks.options import StockOptions, costs_of, without_finrl_keywords
from tapewise.training.stocks.stepping import Episode
from tapewise.venue.errors import as_keywords, naming_keywords
from tapewise.venue.profile import load_profile
from tapewise.venue.stack import VenueStack


class StockSetup:
    def __init__(
        self,
        df: Any,
        *,
        window_size: int = 30,
        initial_amount: float = 1_000_000,
        buy_cost_pct: float | Sequence[float] = 0.001,
        sell_cost_pct: float | Sequence[float] = 0.001,
        turbulence_threshold: float | None = None,
        risk_indicator_col: str = "turbulence",
        reward: Literal["per-share", "equity"] = "per-share",
        allocation: Allocation = "in-order",
        features: BuiltIn = "prices",
        episode_steps: int | None = None,
        reward_scaling: float = 1.0,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        """`options` say how to read `df`, or are FinRL's."""
        own = StockOptions.checked(locals())
        self.window_size, self.features, self.allocation = window_size, features, allocation
        self.initial_amount, self.episode_steps = own.initial_amount, own.episode_steps
        self._reward_kind, self.reward_scaling = own.reward, own.reward_scaling
        self.turbulence_threshold, self.risk_indicator_col = turbulence_threshold, risk_indicator_col
        self.render_mode = render_mode

        is_limited = turbulence_threshold is not None and turbulence_threshold != math.inf
        self._given = None if isinstance(df, Bars | str | os.PathLike) else df
        self._bars = bars = _read(
            df, without_finrl_keywords(options), risk_indicator_col if is_limited else None
        )
        self.tickers, self.stock_dim, self.dates = list(bars.names), len(bars.names), bars.dates
        self.price_column, self.notes = bars.price_column, bars.notes
        self._warn_of_unused(options)
        self.buy_cost_pct = costs_of(buy_cost_pct, "buy_cost_pct", self.stock_dim)
        self.sell_cost_pct = costs_of(sell_cost_pct, "sell_cost_pct", self.stock_dim)
        self._costs = list(zip(self.buy_cost_pct, self.sell_cost_pct, strict=True))
        self._settings = BarSettings.checked(
            window_size=window_size,
            features=features,
            allocation=allocation,
            turbulence_threshold=turbulence_threshold if is_limited else None,
            risk_column=bars.risk_column if is_limited else None,
            price_column=bars.price_column,
            interval_ns=bars.interval_ns,
        )

        self._prices = carried_forward(bars.close)
        risk = np.zeros(len(bars)) if bars.risk is None or not is_limited else bars.risk
        self._days = np.ascontiguousarray(np.column_stack([risk, bars.close, self._prices]))
        frames = self._settings.frames(self._prices)
        self._frames, self._width = frames.ravel(), self._settings.observation_width(self.stock_dim)
        self._fresh = self._new_episode(frames.shape[1])
        self._prepare()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, quiet: bool = False, **options: Any) -> Self:
        """Bars as they were downloaded. Unless `quiet`, it says on stderr what it read."""
        env = cls(Path(path), **options)
        if not quiet:
            print(as_keywords(env._bars.described(Path(path).name)), file=sys.stderr)
        return env

    @cached_property
    def df(self) -> Any:
        """The frame that was given; for a file, its bars as a polars frame."""
        from tapewise.training.stocks.tables import bars_frame

        return bars_frame(self._bars) if self._given is None else self._given

    def spot_stack(self, fill: Literal["close", "next-open"] = "next-open") -> VenueStack:
        """An account with this env's cash and costs. With "close" it fills as the env does."""
        profile = load_profile("spot", fill=fill, max_working_orders=max(512, self.stock_dim))
        return VenueStack(profile.with_costs(dict(enumerate(self._costs, 1))), 1, self.initial_amount)

    def _prepare(self) -> None:
        raise NotImplementedError

    def _new_spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        actions = spaces.Discrete(2) if self.stock_dim == 1 else spaces.MultiDiscrete([2] * self.stock_dim)
        return space_like(np.empty(self._width, np.float32)), actions

    def _draw_start(self, generator: np.random.Generator) -> int:
        room = len(self._days) - (self.episode_steps or len(self._days))
        return int(generator.integers(room + 1)) if room > 0 else 0

    def _write_first_observation(self, day: int, out: NDArray[np.float32]) -> None:
        observe(self._fresh.portfolio, self._frames[day * self._fresh.frame_width :], out)

    def _new_episode(self, frame_width: int) -> Episode:
        episode = Episode.allocate(holdings=self.stock_dim)
        episode.most_steps, episode.frame_width = self.episode_steps or len(self._days), frame_width
        episode.rewards_equity, episode.reward_scaling = self._reward_kind == "equity", self.reward_scaling
        episode.value = episode.portfolio.cash = self.initial_amount
        self._settings.write(episode.portfolio, self._costs)
        return episode

    def _warn_of_unused(self, finrl: dict[str, Any]) -> None:
        if finrl.get("stock_dim") not in (None, self.stock_dim):
            message = (
                f"stock_dim is {finrl['stock_dim']}, but the env trades all {self.stock_dim} of the data"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        if (listed := finrl.get("tech_indicator_list")) is not None and np.size(listed):
            warnings.warn(
                "tech_indicator_list is not observed here. To show a policy those columns, give the file "
                'as a tape, with features such as column("macd"): see docs/candles.md',
                RuntimeWarning,
                stacklevel=3,
            )
        if np.any(finrl.get("num_stock_shares", 0)):
            warnings.warn(
                "num_stock_shares is ignored: the env starts with none", RuntimeWarning, stacklevel=3
            )


def _read(source: Any, options: dict[str, Any], risk_column: str | None) -> Bars:
    if isinstance(source, Bars):
        return source.with_risk() if risk_column else source
    from tapewise.replay.bars.options import BarOptions  # brings polars
    from tapewise.replay.bars.reading import read_bars

    with naming_keywords():
        return read_bars(source, BarOptions.checked(options), risk_column)
