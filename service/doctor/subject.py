"""The run that is checked, and what earlier checks have learnt of it."""

from dataclasses import dataclass, field

from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.gateway import Gateway, Listing, MarginSetting
from tapewise.service.config import RunConfig
from tapewise.service.data.exchange_setup import ExchangeSetup
from tapewise.service.data.feed import Feed
from tapewise.service.doctor.findings import CheckStatus, Finding, from_message
from tapewise.service.risk.limits import RiskLimits


@dataclass
class Subject:
    setup: ExchangeSetup
    gateway: Gateway
    feed_client: Client
    feed: Feed
    is_live: bool
    accept: int | None
    no_keys: str | None  # why they could not be read
    markets: list[Listing] = field(default_factory=list)
    wallet: float | None = None
    margins: dict[str, MarginSetting] = field(default_factory=dict)
    prices: dict[int, float] = field(default_factory=dict)  # by symbol id
    largest_positions: dict[int, float] = field(default_factory=dict)  # that a bundle may ask for
    own_limits: dict[int, RiskLimits] = field(default_factory=dict)  # of each symbol's strategy

    def limits_on(self, market: Listing) -> list[RiskLimits]:
        return list(filter(None, (self.config.limits, self.own_limits.get(market.instrument.symbol_id))))

    @property
    def config(self) -> RunConfig:
        return self.setup.config

    @property
    def market_names(self) -> list[str]:
        return [market.name for market in self.markets]

    def lacks(self, message: str) -> Finding:
        """A setting that only `--live` insists on."""
        return from_message(CheckStatus.FAILED if self.is_live else CheckStatus.WARNING, message, "")
