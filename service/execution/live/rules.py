"""The symbols' rules, kept up to date: a venue changes a tick or drops a symbol, and tells no client."""

import asyncio
from collections.abc import Iterable, Sequence

import structlog

from tapewise.service.adapters.base.gateway import Gateway, Listing
from tapewise.service.execution.live.timing import Timing
from tapewise.service.risk.troubles import Troubles
from tapewise.service.system.tasks import wait_for
from tapewise.strategies.going_live import RULES, is_finer
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Reason

# The reasons for which a changed rule gets an order refused.
SUSPECT_REASONS = Reason.TICK_SIZE, Reason.LOT_SIZE, Reason.MIN_NOTIONAL, Reason.VENUE_REFUSED
_RETRIES_BETWEEN_READINGS = 3
_log = structlog.get_logger()


class MarketRules:
    def __init__(
        self, gateway: Gateway, markets: Sequence[Listing], troubles: Troubles, timing: Timing
    ) -> None:
        self.markets = {market.instrument.symbol_id: market for market in markets}
        self._gateway, self._troubles, self._timing = gateway, troubles, timing
        self._symbol_ids = {market.name: symbol_id for symbol_id, market in self.markets.items()}
        self._in_use: dict[int, Instrument] = {}
        self._are_suspect = asyncio.Event()

    def is_trading(self, name: str) -> bool:
        return self.markets[self._symbol_ids[name]].is_trading

    def suspect(self) -> None:
        self._are_suspect.set()

    def use(self, instruments: Iterable[Instrument]) -> None:
        """A strategy trades by these rules from now on."""
        self._in_use |= {instrument.symbol_id: instrument for instrument in instruments}
        self._check()

    async def keep(self) -> None:
        while True:
            await wait_for(self._are_suspect, self._timing.upkeep_s)
            try:
                markets = await self._gateway.reload_markets(self.markets.values())
            except Exception as error:
                _log.warning("cannot read the symbols' rules", why=self._gateway.rest.describe(error))
                self.suspect()
            else:
                self._take(markets)
            await asyncio.sleep(_RETRIES_BETWEEN_READINGS * self._timing.retry_s)

    def _take(self, markets: list[Listing]) -> None:
        for market in markets:
            if market != self.markets[market.instrument.symbol_id]:
                self.markets[market.instrument.symbol_id] = market
                rules = {rule: getattr(market.instrument, rule) for rule in RULES}
                _log.warning(
                    "a symbol's rules have changed", symbol=market.name, trading=market.is_trading, **rules
                )
        self._check()

    def _check(self) -> None:
        for symbol_id, own in self._in_use.items():
            self._troubles.set(f"rules of {symbol_id}", _misfit(own, self.markets[symbol_id]))


def delisting_of(market: Listing) -> str:
    return (
        f"the venue does not trade {market.instrument.name} any more. Take it out of the run's symbols, and "
        "start again. A bundle that needs it must be retrained"
    )


def _misfit(own: Instrument, market: Listing) -> str | None:
    if not market.is_trading:
        return delisting_of(market)
    for rule in RULES:
        before, now = getattr(own, rule), getattr(market.instrument, rule)
        if now and is_finer(rule, before or 0.0, now):
            return (
                f"the venue has changed the {rule} of {own.name} from {before or 0:g} to {now:g}, and would "
                "refuse the strategy's orders. Start again, so that it takes the new rules. A bundle must be "
                "retrained with them, and can be swapped in"
            )
    return None
