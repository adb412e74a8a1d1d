"""One episode at a time, as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Floats
from tapewise.replay.bars.turbulence import changes_of
from tapewise.strategies.bars.settings import bad_actions, read_actions
from tapewise.training.stocks.setup import StockSetup
from tapewise.training.stocks.stepping import (
    ALREADY_OVER,
    BAD_ACTION,
    TERMINATED,
    TRUNCATED,
    Episode,
    step_one,
)
from tapewise.venue.errors import RunError, missing_extra

Observation = NDArray[np.float32]


class StockTradingEnv(StockSetup, gymnasium.Env[Observation, Any]):
    """Buy with all the cash or sell all the shares, at each bar's close. docs/stocks.md has the rules."""

    metadata = {"render_modes": ["ansi"], "render_fps": 30}  # noqa: RUF012  (Gymnasium's own form)

    def _prepare(self) -> None:
        self.observation_space, self.action_space = self._new_spaces()
        self._episode, self._first_day = Episode(self._fresh.memory.copy()), 0
        self._actions = np.empty(self.stock_dim)
        self._history = np.empty((len(self._days), 1 + self.stock_dim))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.action_space.seed(seed)
        self._episode.memory[:] = self._fresh.memory
        self._episode.day = self._first_day = day = self._draw_start(self.np_random)
        observation, cash = np.empty(self._width, np.float32), self.initial_amount
        self._write_first_observation(day, observation)
        return observation, {"day": day, "account_value": cash, "cash": cash}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        read_actions(action, self._actions)
        observation = np.empty(self._width, np.float32)
        reward, outcome, day, value, cash = step_one(
            self._episode, self._days, self._frames, self._actions, self._history, observation
        )
        if outcome == BAD_ACTION:
            raise bad_actions(action, self._actions)
        if outcome == ALREADY_OVER:
            raise RunError("the episode is over: call reset()")
        info = {"day": day, "account_value": value, "cash": cash}
        return observation, reward, outcome == TERMINATED, outcome == TRUNCATED, info

    def render(self) -> Any:
        held = zip(self.tickers, self.shares, strict=True)
        shares = ", ".join(f"{count:,.0f} {name or 'shares'}" for name, count in held if count) or "no shares"
        return f"{self.dates[self.day]}: value {self.account_value:,.2f}, cash {self.cash:,.2f}, {shares}"

    @property
    def day(self) -> int:
        return self._episode.day

    @property
    def cash(self) -> float:
        return self._episode.portfolio.cash

    @property
    def account_value(self) -> float:
        return self._episode.value

    @property
    def trades(self) -> int:
        return self._episode.portfolio.trades

    @property
    def cost(self) -> float:
        return self._episode.portfolio.cost

    @property
    def shares(self) -> Floats:
        return np.array([holding.shares for holding in self._episode.portfolio.holdings])

    @property
    def position(self) -> NDArray[np.int64]:
        return (self.shares > 0).astype(np.int64)

    @property
    def last_trade_price(self) -> Floats:
        return np.array([holding.last_trade_price for holding in self._episode.portfolio.holdings])

    @property
    def state(self) -> list[float]:
        """Cash, then every asset's price, shares, change of price and position flag."""
        prices = self._prices[max(self.day - 1, 0) : self.day + 1]
        parts = prices[-1], self.shares, changes_of(prices)[-1], self.position
        return [self.cash, *np.concatenate(parts).tolist()]

    def save_asset_memory(self) -> Any:
        """A frame of each date's `account_value`, at its close and before its trades."""
        values = self._values()[: self.day - self._first_day + 1]
        return self._frame({"account_value": values}, len(values))

    def save_action_memory(self) -> Any:
        """A frame of the shares bought on each date, and negative if sold. One asset's are `actions`."""
        names = ["actions"] if self.stock_dim == 1 else map(str, self.tickers)
        traded = self._traded()
        return self._frame(dict(zip(names, traded.T.astype(np.int64), strict=True)), len(traded))

    def plot(self) -> Any:
        """A Plotly figure of the episode so far: prices with buys and sells, and the account's value."""
        from tapewise.training.stocks.plot import plot_episode

        return plot_episode(
            self._bars.rows(slice(self._first_day, self.day + 1)), self._traded(), self._values()
        )

    def get_sb_env(self) -> tuple[Any, Any]:
        """As in FinRL: a Stable-Baselines3 VecEnv around this env, and its first observation."""
        with missing_extra("train", "get_sb_env()"):
            from stable_baselines3.common.vec_env import DummyVecEnv

        wrapped = DummyVecEnv([lambda: self])
        return wrapped, wrapped.reset()

    def _values(self) -> Floats:
        """Before the first step, and after each."""
        return np.append(self.initial_amount, self._history[: self._episode.steps, 0])

    def _traded(self) -> Floats:
        return self._history[: self._episode.steps, 1:].copy()

    def _frame(self, columns: dict[str, Any], rows: int) -> Any:
        from tapewise.training.stocks.tables import frame_like

        return frame_like(self._given, {"date": self.dates[self._first_day :][:rows]} | columns)
