"""Lasting changes to the venue or the account. Unlike faults, they are scripted and never drawn."""

from typing import Any

from pydantic import Field

from tapewise.replay.exchange.site import AccountKind, Site
from tapewise.venue.units import MAX_AMOUNT, SCALE, to_units
from tapewise.venue.validation import Settings

# Each condition's options, with their defaults.
CONDITIONS: dict[str, dict[str, Any]] = {
    "rules": dict.fromkeys(("symbol", "tick_size", "lot_size", "min_notional", "max_market_qty")),
    "delisting": {"symbol": None, "forgotten": False},
    "funding_interval": {"hours": 1},
    "public_late": {"seconds": 8},
    "private_silent": {"enabled": True},
    "named_events_only": {"enabled": True},
    "blocked_country": {"enabled": True},
    "account_kind": {"kind": "multi_assets"},
    "key_rights": {"trade": True, "withdraw": False},
    "fee_tax": {"percent": 18},
    "coins": {"symbol": None, "qty": 1},
}


class Condition(Settings):
    name: str
    symbol: str | None = None
    tick_size: float | None = Field(default=None, ge=1 / SCALE, le=MAX_AMOUNT)
    lot_size: float | None = Field(default=None, ge=1 / SCALE, le=MAX_AMOUNT)
    min_notional: float | None = Field(default=None, ge=0, le=MAX_AMOUNT)
    max_market_qty: float | None = Field(default=None, ge=1 / SCALE, le=MAX_AMOUNT)
    qty: float = Field(default=0, ge=-MAX_AMOUNT, le=MAX_AMOUNT)
    forgotten: bool = False
    hours: int = Field(default=8, ge=1, le=24)
    seconds: float = Field(default=0, ge=0, le=86_400)
    enabled: bool = True
    kind: AccountKind = "single_asset"
    trade: bool = True
    withdraw: bool = False
    percent: float = Field(default=0, ge=0, le=100)


def bring_about(condition: Condition, site: Site) -> None:
    core = site.core
    match condition.name:
        case "rules":
            listing = core.listing(condition.symbol)
            steps = condition.model_dump(include={"tick_size", "lot_size", "min_notional"}, exclude_none=True)
            core.change_rules(listing, **steps)
            if condition.max_market_qty:
                listing.max_market_qty = to_units(condition.max_market_qty, "max_market_qty")
        case "delisting":
            listing = core.listing(condition.symbol)
            core.delist(listing)
            listing.is_forgotten = condition.forgotten
        case "funding_interval":
            core.change_funding_interval(condition.hours)
        case "public_late":
            site.hub.market_delay_s = condition.seconds
        case "private_silent":
            site.hub.is_private_mute = condition.enabled
        case "named_events_only":
            site.sends_only_named_events = condition.enabled
        case "blocked_country":
            site.is_country_blocked = condition.enabled
        case "account_kind":
            site.account_kind = condition.kind
        case "key_rights":
            site.key_can_trade, site.key_can_withdraw = condition.trade, condition.withdraw
        case "fee_tax":
            core.ledger.tax_rate = condition.percent / 100
        case "coins":
            core.ledger.add_coins(
                core.listing(condition.symbol), round(condition.qty * SCALE), core.venue.now_ns
            )
