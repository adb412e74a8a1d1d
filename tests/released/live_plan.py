"""What the live run did: a trade on the exchange, and then an order from its strategy, over and over."""

from typing import NamedTuple

import tapewise as tw


class Step(NamedTuple):
    trade_price: float
    side: str
    quantity: float
    limit: float | None = None
    fault: str | None = None  # it strikes before the trade


# `calibrate` needs twenty orders that have ended. Each market order fills at the next step's trade.
STEPS = [
    Step(50_000, "buy", 0.01),
    Step(50_010, "buy", 0.004, limit=49_990),
    Step(49_980, "sell", 0.002),
    Step(50_020, "buy", 0.002, fault="fee_currency"),
    Step(50_030, "sell", 0.002, fault="funding"),
    *(Step(50_040 + 3 * n, ("buy", "sell")[n % 2], 0.002) for n in range(16)),
    Step(50_100, "buy", 0.005, limit=49_000),
    Step(50_110, "sell", 0.003, limit=51_000),
]
AFTER_THE_RESTART = Step(50_120, "sell", 0.007)


class Planned(tw.Strategy):
    """Its state is its place in the plan, so an order shows whether the state came back."""

    done = 0

    def on_trade(self, ctx, trade):
        step = next(iter([*STEPS, AFTER_THE_RESTART][self.done :]), None)
        if step and trade.price == step.trade_price:
            self.done += 1
            if step.limit:
                getattr(self, f"emit_limit_{step.side}")(trade.symbol, step.limit, step.quantity)
            else:
                getattr(self, f"emit_market_{step.side}")(trade.symbol, step.quantity)

    def get_state(self):
        return {"done": self.done}

    def set_state(self, state):
        self.done = state["done"]
