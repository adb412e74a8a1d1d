"""Loads a daemon's compiled code before it trades: compiling on first use would block the event loop."""

import asyncio

from tapewise.service.engine import fast_path
from tapewise.service.portfolio import valuation
from tapewise.strategies.bundles import deciding
from tapewise.strategies.engine import calls as trader_calls
from tapewise.venue.compiler.functions import load_all, loaders_of
from tapewise.venue.engine import calls as venue_calls

_MODULES = venue_calls, trader_calls, deciding, valuation, fast_path


def load_engine() -> None:
    load_all(*_MODULES)


async def load_engine_in_background() -> None:
    """A first compile takes half a minute, and the account must be looked after meanwhile."""
    for load in await asyncio.to_thread(loaders_of, *_MODULES):
        await asyncio.to_thread(load)
