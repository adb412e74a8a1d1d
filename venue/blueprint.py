"""Everything that a reset keeps, and how it becomes the engine's state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tapewise.venue.engine.book import BOOK_DEPTH, ladder_rows
from tapewise.venue.engine.fees import VOLUME_DAYS
from tapewise.venue.engine.latency import RANDOM_MODULUS
from tapewise.venue.engine.queue import CAUTIOUS
from tapewise.venue.engine.rate_limits import ring_of, set_rate_limit
from tapewise.venue.engine.reports import FILLS_TO_DRAIN, MAX_DELAYED_REPORTS
from tapewise.venue.engine.spot import BY_TIER
from tapewise.venue.engine.state import Bracket, FeeTier, Market, Outage, Settlement, Venue
from tapewise.venue.instruments import Instrument, in_whole_shares, minimum_notional, step_units
from tapewise.venue.profile import LatencyDistribution, MarginBracket, VenueProfile
from tapewise.venue.units import MS_NS, NEVER_NS, SECOND_NS

_BPS = 10_000


@dataclass
class Blueprint:
    profile: VenueProfile
    equity: float
    instruments: dict[int, Instrument] = field(default_factory=dict)
    funding_history: dict[int, Sequence[Settlement]] = field(default_factory=dict)
    has_book: bool = False
    keeps_fills: bool = True

    def build(self) -> Venue:
        venue = Venue.allocate(**self._table_sizes())
        venue.account.wallet = venue.account.cash = self.equity
        venue.account.insurance_fund = self.profile.insurance_fund
        seeds = np.random.default_rng(self.profile.seed).integers(1, RANDOM_MODULUS, 2)
        venue.inbound.random, venue.outbound.random = seeds
        self.write_settings(venue)
        return venue

    def write_settings(self, venue: Venue) -> None:
        profile, model = self.profile, venue.model
        model.is_spot, model.fills_at_close = profile.market == "spot", profile.fill == "close"
        model.holds_shares, model.takes_fee_in_coin = profile.holds_shares, profile.fee_currency == "received"
        model.slippage_rate = profile.slippage_bps / _BPS
        model.impact_rate = profile.impact_bps / _BPS
        model.depth_factor = profile.depth_factor
        model.queue_factor = profile.queue_factor
        model.queue_power = CAUTIOUS if profile.queue_model == "cautious" else profile.queue_power
        model.funding_interval_ns = round(profile.funding_interval_hours * 3_600 * SECOND_NS)
        model.funding_rate = profile.funding_rate
        model.liquidation_fee_rate = profile.liquidation_fee_bps / _BPS

        for line, latency in (
            (venue.inbound, profile.latency_ms),
            (venue.outbound, profile.report_latency_ms),
        ):
            delays_ns = _delays_ns(latency)
            line.choices = len(delays_ns)
            line.delays_ns.raw_rows()[: len(delays_ns), 0] = delays_ns
        venue.fees.always_maker = profile.always_maker
        for index, tier in enumerate(profile.fee_tiers):
            maker_bps = tier.maker_bps if profile.maker_fee_bps is None else profile.maker_fee_bps
            taker_bps = tier.taker_bps if profile.taker_fee_bps is None else profile.taker_fee_bps
            venue.fees.tiers[index] = FeeTier(tier.min_volume, maker_bps / _BPS, taker_bps / _BPS)
        for rule, limit in zip(venue.rate_limits, profile.rate_limits, strict=True):
            window_ns = round(limit.per_seconds * SECOND_NS)
            set_rate_limit(rule, limit.requests, window_ns, limit.applies_to == "cancels")
        for index, outage in enumerate(profile.outages):
            venue.outages[index] = Outage(outage.start, outage.end)
        for market, instrument in zip(venue.markets, self.instruments.values(), strict=True):
            self._write_market(market, instrument)

    def _write_market(self, market: Market, instrument: Instrument) -> None:
        market.symbol_id = instrument.symbol_id
        market.data.tick = step_units(instrument.tick_size, "tick_size")
        market.lot = step_units(in_whole_shares(instrument, self.profile.holds_shares).lot_size, "lot_size")
        costs = self.profile.own_costs(instrument.symbol_id, instrument.name)
        market.buy_cost, market.sell_cost = (BY_TIER if cost is None else cost for cost in costs)
        market.is_isolated = self.profile.margin_mode == "isolated"
        market.min_notional = minimum_notional(instrument.min_notional)

        brackets, floor, rate, discount = self._brackets(instrument), 0.0, 0.0, 0.0
        for index, bracket in enumerate(brackets):
            derived = discount + floor * (bracket.maintenance_rate - rate)
            discount = derived if bracket.cum is None else bracket.cum
            floor, rate = bracket.max_notional, bracket.maintenance_rate
            ceiling = floor if index + 1 < len(brackets) else math.inf
            market.brackets[index] = Bracket(
                ceiling, rate, discount, min(self.profile.leverage, bracket.max_leverage)
            )

        rows, settlements = market.funding.history, self.funding_history.get(instrument.symbol_id, ())
        for index in range(len(rows)):
            rows[index] = settlements[index] if index < len(settlements) else Settlement(NEVER_NS, 0.0)

    def _brackets(self, instrument: Instrument) -> Sequence[MarginBracket]:
        own = self.profile.symbol_brackets
        return own.get(str(instrument.symbol_id)) or own.get(instrument.name or "") or self.profile.brackets

    def _table_sizes(self) -> dict[str, int]:
        profile, symbols = self.profile, len(self.instruments)
        depth = BOOK_DEPTH if self.has_book else 0
        orders = profile.max_working_orders
        requests = 4 * orders
        # The most that can be reported between two drains. Compiled code checks no bounds, so this must hold:
        # a request is refused, or accepted, filled in part and ended; an order is filled and ended; a level
        # is used up; a market settles funding a few times within one latency, and is liquidated.
        burst = 4 * requests + 2 * orders + symbols * (2 * depth + 8) + 1
        reports = MAX_DELAYED_REPORTS + burst
        return {
            "markets": symbols,
            "orders": orders,
            "requests": requests,
            "reports": reports,
            "fills": FILLS_TO_DRAIN + reports if self.keeps_fills else 0,
            "levels": ladder_rows(depth),
            "tiers": len(profile.fee_tiers),
            "daily_volumes": VOLUME_DAYS,
            "rate_limits": len(profile.rate_limits),
            "free_at_ns": max((ring_of(limit.requests)[0] for limit in profile.rate_limits), default=0),
            "outages": len(profile.outages),
            "brackets": max(map(len, (profile.brackets, *profile.symbol_brackets.values()))),
            "history": max(map(len, self.funding_history.values()), default=0),
            "delays_ns": max(len(_delays_ns(profile.latency_ms)), len(_delays_ns(profile.report_latency_ms))),
        }


def _delays_ns(latency: float | LatencyDistribution) -> list[int]:
    delays_ms = latency.quantiles_ms() if isinstance(latency, LatencyDistribution) else [latency]
    return [round(delay_ms * MS_NS) for delay_ms in delays_ms]
