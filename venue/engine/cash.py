"""Paying cash for shares. The stock env, a bar policy and the spot venue all count by these rules."""

import numpy as np

from tapewise.venue.compiler import kernel


@kernel
def lots_affordable(cash: float, lot_price: float, cost_rate: float) -> float:
    return float(np.floor(cash / (lot_price * (1 + cost_rate))))


@kernel
def trading_cost(price: float, shares: float, cost_rate: float) -> float:
    return price * shares * cost_rate


@kernel
def cash_after(cash: float, side: int, price: float, shares: float, cost: float) -> float:
    # A buy that takes the last cent can round to a hair below zero.
    return max(cash - side * price * shares - cost, 0.0)
