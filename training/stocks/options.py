"""Checks on the stock env's keywords."""

import difflib
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from tapewise.strategies.bars.settings import BarSettings
from tapewise.venue.errors import InputError
from tapewise.venue.validation import Settings, explained

# They describe FinRL's own env, and change nothing in this one.
_FINRL = {"stock_dim", "hmax", "num_stock_shares", "state_space", "action_space", "tech_indicator_list"}
_FINRL |= {"make_plots", "print_verbosity", "model_name", "mode", "iteration"}


class StockOptions(Settings):
    """Those that a policy does not keep."""

    initial_amount: float = Field(gt=0)
    reward: Literal["per-share", "equity"]
    reward_scaling: float
    episode_steps: int | None = Field(ge=1, le=10**12)
    risk_indicator_col: str = Field(min_length=1)

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        with explained(cls, "bad setting"):
            return cls(**{name: given[name] for name in cls.model_fields})


def without_finrl_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """What is left says how to read the bars."""
    from tapewise.replay.bars.options import BarOptions  # brings polars

    for name in options.keys() - _FINRL - BarOptions.model_fields.keys():
        known = [*BarOptions.model_fields, *StockOptions.model_fields, *BarSettings.model_fields, *_FINRL]
        known = [key for key in (*known, "buy_cost_pct", "sell_cost_pct") if key != name]
        near = difflib.get_close_matches(name, known, n=1)
        raise InputError(f"unknown keyword {name!r}" + (f" (did you mean {near[0]!r}?)" if near else ""))
    return {name: value for name, value in options.items() if name not in _FINRL}


def costs_of(given: Any, name: str, assets: int) -> list[float]:
    try:
        rates = np.broadcast_to(np.asarray(given, float), assets)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, or a list of {assets}: one for each asset") from None
    if not ((rates >= 0) & (rates < 1)).all():
        raise InputError(f"{name} is a fraction from 0 to below 1, such as 0.001, not {given!r}")
    return [float(rate) for rate in rates]
