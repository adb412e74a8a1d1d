"""The stock env's rules. One env, a batch of them and a bar policy all run these."""

from tapewise.venue.compiler import Float32s, Float64s, Record, Table, compiled, kernel
from tapewise.venue.engine.cash import cash_after, lots_affordable, trading_cost
from tapewise.venue.messages import BUY, SELL


class Holding(Record):
    shares: float
    last_trade_price: float
    traded: float  # shares bought in the latest step; negative if sold
    buy_cost: float
    sell_cost: float


class BarAccount(Record):
    cash: float
    reserve: float  # of that cash, which buys leave alone
    cost: float
    trades: int
    risk_threshold: float
    splits_cash: bool
    shows_positions: bool
    holdings: Table[Holding]


@kernel
def rebalance(portfolio: BarAccount, prices: Float64s, risk: float, actions: Float64s) -> float:
    """Return the gain a share of what was sold. An asset whose price is NaN is not traded."""
    is_calm = not risk >= portfolio.risk_threshold
    gain, buyers = 0.0, 0
    for index in range(len(portfolio.holdings)):
        holding, price = portfolio.holdings[index], prices[index]
        holding.traded = 0.0
        if not price > 0:
            continue
        if is_calm and actions[index] == 1:
            buyers += holding.shares == 0
        elif holding.shares > 0:
            gain += price - holding.last_trade_price
            _trade(portfolio, holding, SELL, price, holding.shares)
    if buyers:
        free = max(portfolio.cash - portfolio.reserve, 0.0)
        _buy(portfolio, prices, actions, free / (buyers if portfolio.splits_cash else 1))
    return gain


@kernel
def _buy(portfolio: BarAccount, prices: Float64s, actions: Float64s, budget: float) -> None:
    for index in range(len(portfolio.holdings)):
        holding, price = portfolio.holdings[index], prices[index]
        if actions[index] == 1 and holding.shares == 0 and price > 0:
            shares = lots_affordable(min(budget, portfolio.cash), price, holding.buy_cost)
            if shares > 0:
                _trade(portfolio, holding, BUY, price, shares)


@kernel
def _trade(portfolio: BarAccount, holding: Holding, side: int, price: float, shares: float) -> None:
    cost = trading_cost(price, shares, holding.buy_cost if side == BUY else holding.sell_cost)
    portfolio.cash = cash_after(portfolio.cash, side, price, shares, cost)
    portfolio.cost += cost
    portfolio.trades += 1
    holding.traded, holding.last_trade_price = side * shares, price
    holding.shares += side * shares


@kernel
def value_at(portfolio: BarAccount, prices: Float64s) -> float:
    value = portfolio.cash
    for index in range(len(portfolio.holdings)):
        value += prices[index] * portfolio.holdings[index].shares
    return value


@kernel
def are_actions(actions: Float64s) -> bool:
    valid = 0
    for index in range(len(actions)):
        valid += (actions[index] == 0) | (actions[index] == 1)
    return valid == len(actions)


@kernel
def write_observation(portfolio: BarAccount, frames: Float32s, out: Float32s) -> None:
    """`frames` starts with the window's oldest."""
    flags = len(portfolio.holdings) if portfolio.shows_positions else 0
    width = len(out) - flags
    for index in range(width):
        out[index] = frames[index]
    for index in range(flags):
        out[width + index] = portfolio.holdings[index].shares > 0


@compiled
def observe(portfolio: BarAccount, frames: Float32s, out: Float32s) -> None:
    write_observation(portfolio, frames, out)


@compiled
def plan_trades(portfolio: BarAccount, prices: Float64s, risk: float, actions: Float64s) -> bool:
    """Leave them in each holding's `traded`. Return whether the actions were valid."""
    if not are_actions(actions):
        return False
    rebalance(portfolio, prices, risk, actions)
    return True
