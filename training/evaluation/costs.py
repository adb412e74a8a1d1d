"""Where an episode's PnL came from."""

import numpy as np
from numpy.typing import NDArray

from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.evaluation.mids import write_mids
from tapewise.venue.units import SCALE


def fills_of(env: FloxTradingEnv) -> NDArray[np.void]:
    assert env.venue_stack is not None
    return env.venue_stack._simulator.fill_rows()


def turnover(fills: NDArray[np.void]) -> float:
    return float((fills["price"] / SCALE) @ (fills["qty"] / SCALE))


def split_pnl(env: FloxTradingEnv) -> dict[str, float]:
    """For the episode that has just ended. The four parts sum to `net`, so costs are negative."""
    stack, fills = env.venue_stack, fills_of(env)
    assert stack is not None
    mids = np.empty(len(fills))
    times, symbols, is_maker = (
        np.ascontiguousarray(fills[name]) for name in ("ts_ns", "symbol_id", "is_maker")
    )
    write_mids(env._settings.new_trader(), env._feed.events, times, symbols, is_maker, mids)
    spread = float(((mids - fills["price"]) / SCALE) @ (fills["side"] * fills["qty"] / SCALE))
    fees, funding = 0.0 - stack.fees().total_paid(), 0.0 - stack.funding().total_paid()
    net = stack._simulator.equity_at_mark() - stack._simulator.blueprint.equity
    return {
        "price_moves": net - spread - fees - funding,
        "spread": spread,
        "fees": fees,
        "funding": funding,
        "net": net,
    }
