"""The dead-man's switch: the venue cancels a symbol's orders unless it keeps hearing from us."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import structlog

from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.execution.live.timing import Timing

_RENEWALS_PER_COUNTDOWN = 4
# Each renewal is dear. With more markets than this, only those where an order rests are armed.
_ALWAYS_ARMED = 10
_MARKETS_A_COUNTDOWN = 30  # more stretch it, so that renewals take a quarter of the request budget at most
_ALL_MARKETS = ""
_log = structlog.get_logger()


class DeadMansSwitch:
    """A market's would cancel others' orders too, and may cancel stops. So where there are any, it is off."""

    def __init__(
        self,
        gateway: Gateway,
        ledger: Ledger,
        foreign: Mapping[str, set[str]],
        timing: Timing,
        is_trading: Callable[[str], bool],
        has_stop_loss: Callable[[int], bool],
    ) -> None:
        self._gateway, self._ledger, self._foreign, self._timing = gateway, ledger, foreign, timing
        self._is_trading, self._has_stop_loss = is_trading, has_stop_loss
        venue, is_restart = gateway.capabilities, ledger.account.first_order_id > 1
        self._is_tagged = venue.switch_is_tagged
        switches = [_ALL_MARKETS] if self._is_tagged else list(foreign)
        self._may_be_armed = set(switches if is_restart and venue.has_dead_mans_switch else ())
        self._due_at: dict[str, float] = {}
        self._spared: set[str] = set()

    async def keep(self) -> None:
        while self._gateway.capabilities.has_dead_mans_switch:
            working = self._ledger.working.values()
            resting = {order.market for order in working if order.can_rest and not order.is_stop}
            stopped = {order.market for order in working if order.is_stop and order.reduce_only}
            countdown_s = self._timing.dead_man_s * max(math.ceil(len(resting) / _MARKETS_A_COUNTDOWN), 1)
            for market in (
                [_ALL_MARKETS] if self._is_tagged else list(filter(self._is_trading, self._foreign))
            ):
                try:
                    if self._is_tagged:
                        await self._renew(market, self._timing.dead_man_s)
                    elif market in stopped or self._has_stop_loss(self._ledger.symbol_ids[market]):
                        await self._spare(market, "as it may cancel the stop")
                    elif self._foreign[market]:
                        await self._spare(market, "to spare others' orders")
                    elif market in resting or len(self._foreign) <= _ALWAYS_ARMED:
                        await self._renew(market, countdown_s)
                except Exception as error:
                    _log.warning("cannot set the dead-man's switch", why=self._gateway.rest.describe(error))
            await asyncio.sleep(self._timing.retry_s)

    async def disarm(self) -> None:
        with suppress(Exception):  # left armed, it finds no order of ours to cancel
            async with asyncio.timeout(self._timing.stop_s):
                for market in [m for m in self._may_be_armed if self._is_tagged or self._is_trading(m)]:
                    await self._gateway.cancel_all_after(market, 0)

    async def _renew(self, market: str, countdown_s: float) -> None:
        if (now := time.monotonic()) >= self._due_at.get(market, 0.0):
            self._may_be_armed.add(market)  # first, as a call that gets no answer may have armed it
            self._spared.discard(market)
            await self._gateway.cancel_all_after(market, countdown_s)
            self._due_at[market] = now + countdown_s / _RENEWALS_PER_COUNTDOWN

    async def _spare(self, market: str, why: str) -> None:
        self._due_at.pop(market, None)
        if market in self._may_be_armed:
            await self._gateway.cancel_all_after(market, 0)
            self._may_be_armed.remove(market)
        if market not in self._spared:
            self._spared.add(market)
            _log.warning(f"the dead-man's switch is off, {why}", symbol=market)
