"""The brokers that the contract suites are run through."""

from contextlib import asynccontextmanager

import pytest

import tapewise as tw

from support.exchange import SPOT, VENUES
from support.live import PaperRig, btc_registry, stage_of, venue_stack

LIMITS = {"max_position": 10}
PERPETUAL_RIGS = [
    f"paper {VENUES[0]}",
    *(f"{kind} {venue}" for kind in ("own", "fallback") for venue in VENUES),
]
SPOT_RIGS = [f"{kind} {SPOT}" for kind in ("paper", "own", "fallback")]
# Under a name that the registry lacks, a venue is served by the fallback.
# That polls after each trade, and would spend minutes waiting for ccxt's usual rate.
_FALLBACK = {"client": {"id": "elsewhere", "rateLimit": 1}, "allow_untested": True}


@asynccontextmanager
async def rig_of(kind, venue, folder, limits=LIMITS):
    account = {"equity": 200_000} if venue == SPOT else {}  # it has no leverage
    if kind == "paper":
        rig = PaperRig(tw.PaperBroker(btc_registry(venue), venue_stack(venue, **account), limits=limits))
        for _ in range(2):
            await rig.trade()
        yield rig
        return
    options = _FALLBACK if kind == "fallback" else {}
    async with stage_of(venue, folder, **account) as stage, stage.rig(limits=limits, **options) as rig:
        await rig.trade()
        yield rig
        await rig.reconcile()
        await rig.assert_in_sync()


def is_fallback(rig):
    return hasattr(rig.inner, "gateway") and not rig.inner.gateway.capabilities.is_tested


def skip_unless_it_has_stops(rig):
    if is_fallback(rig):
        pytest.skip("the fallback has no stops, and tests/service/live/test_stops.py sees that it says so")
