"""What is checked before a live run may begin: the exchange, the account and the journal."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import structlog

from tapewise.service.adapters.base.gateway import Gateway, Listing, MarginSetting
from tapewise.service.adapters.base.rest import CountryBlocked, KeyRefused
from tapewise.service.config import Margin
from tapewise.service.execution.live.margins import settle_margins
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Account, PositionRecord, RunRecord
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.instruments import Instrument, plain_name
from tapewise.venue.messages import MAX_SYMBOL_ID

# Each start opens a new block of ids, because those that the risk checks refused are not in the journal.
_ID_BLOCK = 1_000_000
_ADOPTED_IDS = 100_000
_log = structlog.get_logger()


class VenueSetup(NamedTuple):
    markets: list[Listing]
    unsupported: str | None  # what is wrong with the kind of account, and the remedy
    margins: Mapping[str, MarginSetting]


async def check_venue(
    gateway: Gateway, instruments: Sequence[Instrument], journal: Journal, timing: Timing, margin: Margin
) -> VenueSetup:
    """Set the clock, load the rules and check the account. A passing failure is tried again."""
    deadline = time.monotonic() + timing.start_s
    while True:
        try:
            setup = await _check_once(gateway, instruments, journal, margin)
            break
        except InputError:
            raise
        except (KeyRefused, CountryBlocked) as refusal:
            raise InputError(". ".join(refusal_and_remedy(gateway, refusal))) from None
        except Exception as error:
            why = gateway.rest.describe(error)
        if (pause_s := gateway.rest.limiter.pause_left_s) > timing.start_s:
            raise RunError(
                f"{gateway.identity} has shut this address out, for {pause_s:.0f} s or more: {why}. If no "
                "other program here has been calling it, it may not serve this machine's country"
            )
        if time.monotonic() > deadline:
            raise RunError(f"cannot reach {gateway.identity}: {why}")
        _log.warning("cannot reach the venue: trying again", why=why)
        await asyncio.sleep(timing.retry_s)
    # With something at stake the run starts all the same, so that it can be flattened.
    if setup.unsupported and not _markets_at_stake(journal):
        raise InputError(setup.unsupported)
    if not gateway.capabilities.is_tested:
        _log.warning("trading on this exchange is untested", exchange=gateway.identity)
    return setup


def refusal_and_remedy(gateway: Gateway, refusal: KeyRefused | CountryBlocked) -> tuple[str, str]:
    if isinstance(refusal, CountryBlocked):
        remedy = "Run from a country that it serves. For an account at a regional site, set exchange.hostname"
        return f"{gateway.identity} refuses this machine: {refusal}", remedy
    remedy = "Check it, its secret, its permission to trade and its allowed addresses"
    return f"{gateway.identity} refuses the API key ({refusal})", remedy


def currency_of(markets: Sequence[Listing]) -> str:
    currency, *others = sorted({market.currency for market in markets})
    if others:
        raise InputError(f"the symbols settle in {currency} and in {others[0]}: one run trades one wallet")
    return currency


def check_journal(journal: Journal, venue: str, markets: Sequence[Listing]) -> Account:
    """Return its account, or a new one."""
    currency = currency_of(markets)
    if journal.find(RunRecord, is_live=False):
        raise InputError(f"{journal.name} is the journal of a paper run: choose another state folder")
    account = journal.find(Account) or Account(venue, currency)
    if (account.venue, account.currency) != (venue, currency):
        raise InputError(
            f"{journal.name} is the journal of {account.currency} on {account.venue}, "
            f"not of {currency} on {venue}: choose another state folder"
        )
    if left_out := _markets_at_stake(journal) - {market.name for market in markets}:
        raise InputError(
            f"{journal.name} has a position or orders in {min(left_out)}, so this run must list it too"
        )
    return account


def first_stop_id(journal: Journal) -> int:
    """Protective orders count down from it. Those that are adopted count down from the journal's lowest."""
    return journal.order_id_range()[0] - _ADOPTED_IDS


def open_account(journal: Journal, venue: str, markets: Sequence[Listing]) -> Account:
    account = check_journal(journal, venue, markets)
    last_id = max(account.first_order_id, journal.order_id_range()[1])
    account.first_order_id = -(-last_id // _ID_BLOCK) * _ID_BLOCK + 1
    # If the disk refuses it, a run with something at stake starts halted, so that it can be flattened.
    (journal.save if _markets_at_stake(journal) else journal.save_or_raise)(account)
    return account


async def markets_of(gateway: Gateway, instruments: Sequence[Instrument], journal: Journal) -> list[Listing]:
    """Also those of the journal that the venue has dropped: a position in one must still be settled."""
    trading, account = await gateway.load_listing(), journal.find(Account)
    dropped = {
        plain_name(h.market): h.market for h in journal.select(PositionRecord) if h.market not in trading
    }
    named = {plain_name(instrument.name): instrument for instrument in instruments}
    markets = await gateway.load_markets([i for i in instruments if plain_name(i.name) not in dropped])
    if len({market.name for market in markets}) < len(markets):
        raise InputError("the registry lists one market under two names")
    at_stake = _markets_at_stake(journal)
    for place, (key, name) in enumerate(dropped.items()):
        if account and (key in named or name in at_stake):
            instrument = named.get(key) or Instrument(MAX_SYMBOL_ID - place, name=name)
            markets.append(Listing(name, account.currency, instrument, is_trading=False))
    return markets


async def _check_once(
    gateway: Gateway, instruments: Sequence[Instrument], journal: Journal, margin: Margin
) -> VenueSetup:
    await gateway.set_clock()
    markets = await markets_of(gateway, instruments, journal)
    modes = await gateway.account_modes(names := [market.name for market in markets if market.is_trading])
    if modes.is_hedged:
        raise InputError(f"the account on {gateway.identity} is in hedge mode: switch it to one-way mode")
    unsupported = gateway.unsupported_account(modes, await gateway.balances(), currency_of(markets))
    check_journal(journal, gateway.identity, markets)  # before anything is changed at the venue
    margins, unmet = await settle_margins(gateway, names, Margin() if unsupported else margin)
    return VenueSetup(markets, unsupported or unmet, margins)


def _markets_at_stake(journal: Journal) -> set[str]:
    return {h.market for h in journal.select(PositionRecord, "qty")} | {
        o.market for o in journal.working_orders()
    }
