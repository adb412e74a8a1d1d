"""Checks that the risk limits let the strategy trade, and that they can bind."""

import math
from collections.abc import Iterator

from tapewise.service.adapters.base.gateway import Listing
from tapewise.service.doctor.findings import Finding, Findings, failed, ok, some_of, warning
from tapewise.service.doctor.subject import Subject
from tapewise.service.risk.limits import RiskLimits, check_live_limits, position_limit
from tapewise.venue.errors import InputError
from tapewise.venue.units import SCALE


async def check_limits(run: Subject) -> Findings:
    try:
        check_live_limits(run.config.limits)
    except InputError as error:
        yield run.lacks(str(error))
    limits = run.config.limits or RiskLimits()
    pairs = [(each, market) for market in run.markets for each in run.limits_on(market)]
    too_tight = [text for pair in pairs for text in _below_smallest_order(run, *pair)]
    if too_tight:
        yield failed(some_of(too_tight), "Raise the limit, or no order can pass")
    if cut := [text for pair in pairs for text in _below_policy(run, *pair)]:
        remedy = "Raise the limit or retrain with a smaller position, or it will not trade as it was trained"
        yield warning(some_of(cut), remedy)
    for finding in _against_wallet(run, limits):
        yield finding
    yield ok(", ".join(f"{name} {_text(value)}" for name, value in limits if value is not None))


def _below_smallest_order(run: Subject, limits: RiskLimits, market: Listing) -> Iterator[str]:
    rules, price = market.instrument, run.prices.get(market.instrument.symbol_id, 0.0)
    lot, least_value = rules.lot_size or 1 / SCALE, rules.min_notional or 0.0
    qty = lot * max(math.ceil(least_value / (lot * price)), 1) if price else lot
    value = max(qty * price, least_value)
    if position_limit(limits, rules) < round(qty * SCALE):
        yield f"max_position is below {market.name}'s smallest order, {qty:g}"
    for name in ("max_order_notional", "max_notional"):
        if (getattr(limits, name) or math.inf) < value:
            yield f"{name} is below {market.name}'s smallest order, {value:,.2f}"


def _below_policy(run: Subject, limits: RiskLimits, market: Listing) -> Iterator[str]:
    symbol_id = market.instrument.symbol_id
    largest, price = run.largest_positions.get(symbol_id, 0.0), run.prices.get(symbol_id, 0.0)
    if position_limit(limits, market.instrument) < round(largest * SCALE):
        yield f"max_position is below the policy's largest position in {market.name}, {largest:g}"
    if (limits.max_notional or math.inf) < largest * price:
        yield f"max_notional is below the policy's largest position in {market.name}, {largest * price:,.2f}"
    if (limits.max_order_notional or math.inf) < 2 * largest * price:
        yield f"max_order_notional is below the policy's flip in {market.name}, {2 * largest * price:,.2f}"


def _against_wallet(run: Subject, limits: RiskLimits) -> Iterator[Finding]:
    if run.wallet is None:
        return
    if (limits.max_daily_loss or 0.0) >= run.wallet:
        yield warning(f"max_daily_loss is the whole wallet of {run.wallet:,.2f}, or more", "Lower it")
    margin = 0.0
    for market in run.markets:
        price, setting = run.prices.get(market.instrument.symbol_id), run.margins.get(market.name)
        if price and setting:
            value = position_limit(limits, market.instrument) / SCALE * price
            margin += min(value, limits.max_notional or math.inf) / setting.leverage
    if limits.max_notional and run.margins:
        margin = min(margin, limits.max_notional / min(each.leverage for each in run.margins.values()))
    if run.wallet < margin < math.inf:
        detail = (
            f"the limits allow positions that need {margin:,.2f} of margin, of a wallet of {run.wallet:,.2f}"
        )
        yield warning(detail, "Lower max_position or max_notional, so that they bind before the margin does")


def _text(value: float | dict[str, float]) -> str:
    return "by symbol" if isinstance(value, dict) else f"{value:g}"
