"""Imported once by the process that traders are forked from, so that each starts in milliseconds."""

import ccxt.pro  # noqa: F401

import tapewise.service.feed_session  # noqa: F401
from tapewise.strategies.engine import calls as trader_calls
from tapewise.venue.compiler.functions import load_all
from tapewise.venue.engine import calls as venue_calls

import campaign.trader  # noqa: F401

load_all(venue_calls)
load_all(trader_calls)
