"""Looks markets up in ccxt's list."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import ccxt

from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.rest import BLOCKED_WORDS
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.instruments import Instrument, plain_name


async def load_market(client: Client, name: str) -> dict[str, Any]:
    """By ccxt's symbol or the exchange's own, which may be that of a spot market and of a linear one."""
    try:
        markets = await client.load_markets()
    except (ccxt.BaseError, LookupError, TypeError, AttributeError) as error:
        if isinstance(error, ccxt.NetworkError) and BLOCKED_WORDS.search(str(error)):
            raise InputError(
                f"{client.id} does not serve the country of this machine's address. Run from a country that "
                "it serves, or set exchange.hostname to a regional site"
            ) from None
        cause = f"{type(error).__name__}: {error}"[:200].partition("?")[0]
        raise RunError(f"cannot load the markets of {client.id}: {cause}") from None
    if not markets:  # ccxt reads an empty body so
        raise RunError(f"cannot load the markets of {client.id}: the list came back empty")
    namesakes = [
        market for market in markets.values() if name.upper() in (market["id"].upper(), market["symbol"])
    ]
    if not namesakes and re.fullmatch(r"[\w-]+", name):  # as files, and other exchanges, spell it
        lasting = (market for market in markets.values() if market["spot"] or market["swap"])
        namesakes = [market for market in lasting if plain_name(market["id"]) == plain_name(name)]
    market: dict[str, Any] | None = markets.get(name) or max(
        namesakes, key=lambda market: bool(market["spot" if client.is_spot else "linear"]), default=None
    )
    if market is None:
        near = difflib.get_close_matches(name.upper(), markets, n=3, cutoff=0.4) or list(markets)[:3]
        raise InputError(f"{client.id} lists no {name!r}; it lists, for example, {', '.join(near)}")
    if market["inverse"] or market["option"]:
        raise InputError(
            f"{market['symbol']} is an inverse contract or an option, which tapewise does not handle"
        )
    return market


def instrument_of(client: Client, symbol_id: int, market: Mapping[str, Any]) -> Instrument:
    """Sizes are in the base asset, not in contracts."""
    has_steps = client.precisionMode == ccxt.TICK_SIZE
    tick, lot = (market["precision"].get(name) if has_steps else None for name in ("price", "amount"))
    lot = lot and round(lot * (market.get("contractSize") or 1), 12)
    tick, lot = (max(step, 1e-8) if step else None for step in (tick, lot))
    return Instrument(symbol_id, tick, lot, market["limits"]["cost"]["min"], market["symbol"], client.id)
