"""What is checked before a live run may begin: the exchange, the account and the journal."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import structlog

from tapewise.service.journal.records import Account, Holding, Run
from tapewise.service.journal.store import Journal
from tapewise.service.live.binance import Binance
from tapewise.service.live.bybit import Bybit
from tapewise.service.live.gateway import Gateway, Market
from tapewise.service.live.timing import Timing
from tapewise.service.live.unified import Unified
from tapewise.service.live.wire import KeyRefused
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.instruments import Instrument

GATEWAYS: dict[str, type[Gateway]] = {"binanceusdm": Binance, "bybit": Bybit}
# Each start opens a new block of ids, because those that the risk gate refused are not in the journal.
_ID_BLOCK = 1_000_000
_log = structlog.get_logger()


def gateway_for(exchange: Any, allow_untested: bool) -> Gateway:
    if not asyncio.iscoroutinefunction(getattr(exchange, "fetch2", None)):
        raise InputError("the exchange must be an object of ccxt.pro, such as ccxt.pro.binanceusdm({...})")
    if exchange.id not in GATEWAYS and not allow_untested:
        raise InputError(
            f"trading on {exchange.id} is untested; {' and '.join(GATEWAYS)} are tested. "
            "To trade there all the same, set allow_untested"
        )
    if not exchange.check_required_credentials(False):
        raise InputError(f"the {exchange.id} object lacks its API key, secret or password")
    return GATEWAYS.get(exchange.id, Unified)(exchange)


async def greet(gateway: Gateway, instruments: Sequence[Instrument], timing: Timing) -> list[Market]:
    """Set the clock, load the rules and check the account. A passing failure is tried again."""
    deadline = time.monotonic() + timing.start_s
    while True:
        try:
            await gateway.set_clock()
            markets = await gateway.load_markets(instruments)
            is_hedged = await gateway.is_hedged([market.name for market in markets])
            break
        except InputError:
            raise
        except KeyRefused as refusal:
            raise InputError(
                f"{gateway.identity} refuses the API key: check it, its secret, its futures permission "
                f"and its allowed addresses ({refusal})"
            ) from None
        except Exception as error:
            why = gateway.wire.describe(error)
        if time.monotonic() > deadline:
            raise RunError(f"cannot reach {gateway.identity}: {why}")
        _log.warning("cannot reach the venue: trying again", why=why)
        await asyncio.sleep(timing.retry_s)
    if is_hedged:
        raise InputError(f"the account on {gateway.identity} is in hedge mode: switch it to one-way mode")
    if len({market.name for market in markets}) < len(markets):
        raise InputError("the registry lists one market under two names")
    if not gateway.is_tested:
        _log.warning("trading on this exchange is untested", exchange=gateway.identity)
    return markets


def open_account(journal: Journal, venue: str, markets: Sequence[Market]) -> Account:
    currency, *others = sorted({market.currency for market in markets})
    if others:
        raise InputError(f"the symbols settle in {currency} and in {others[0]}: one run trades one wallet")
    if journal.find(Run, is_live=False):
        raise InputError(f"{journal.name} is the journal of a paper run: choose another state folder")
    account = journal.find(Account) or Account(venue, currency)
    if (account.venue, account.currency) != (venue, currency):
        raise InputError(
            f"{journal.name} is the journal of {account.currency} on {account.venue}, "
            f"not of {currency} on {venue}: choose another state folder"
        )
    at_stake = {h.market for h in journal.select(Holding, "qty")} | {
        o.market for o in journal.working_orders()
    }
    if left_out := at_stake - {market.name for market in markets}:
        raise InputError(
            f"{journal.name} has a position or orders in {min(left_out)}, so this run must list it too"
        )
    last_id = max(account.first_order_id, journal.last_order_id())
    account.first_order_id = -(-last_id // _ID_BLOCK) * _ID_BLOCK + 1
    journal.save_or_raise(account)
    return account
