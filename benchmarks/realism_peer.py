"""The same resting orders in hftbacktest's risk-averse queue model, and the cause of each difference."""

from collections import Counter
from functools import cache

import hftbacktest as hft
import numpy as np
from realism_orders import HORIZON_NS, Outcome, Recording, Trial

from tapewise.replay.tape import Tape
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import BUY
from tapewise.venue.units import MS_NS, NEVER_NS, SCALE

BOTH_FILL = "Both first fill at the same instant"
NEITHER_FILLS = "Neither fills"
BOTH_REJECT = "Both reject"
CROSSED_EARLIER = "hftbacktest fills earlier, when the book reaches the price"
CROSSED_ONLY = "Only hftbacktest fills, when the book reaches the price"
UNEXPLAINED = "Unexplained"
VERDICTS = BOTH_FILL, NEITHER_FILLS, BOTH_REJECT, CROSSED_EARLIER, CROSSED_ONLY, UNEXPLAINED

REJECTED = -1


def verdicts(recording: Recording, trials: list[Trial]) -> Counter[str]:
    events = recording.tape.events
    times = np.ascontiguousarray(events["ts_ns"])
    tally: Counter[str] = Counter()
    for outcome, theirs_ns in zip(
        recording.run(trials, with_book=True), _peer_fill_times(recording, trials), strict=True
    ):
        ours_ns = _first_fill_time(outcome)
        instant = events[times.searchsorted(theirs_ns) : times.searchsorted(theirs_ns, "right")]
        tally[_verdict(outcome.trial, ours_ns, theirs_ns, instant)] += 1
    return tally


def _first_fill_time(outcome: Outcome) -> int:
    if outcome.is_rejected:
        return REJECTED
    return outcome.fills[0].ts_ns if outcome.fills else NEVER_NS


def _verdict(trial: Trial, ours_ns: int, theirs_ns: int, instant: Events) -> str:
    """`instant` is the tape at the time of the peer's fill. A cause counts only if it shows there."""
    if ours_ns == theirs_ns:
        return {REJECTED: BOTH_REJECT, NEVER_NS: NEITHER_FILLS}.get(ours_ns, BOTH_FILL)
    is_opposing = instant["side"] == (1 if trial.side == BUY else 0)
    reaches_us = trial.side * (trial.price - instant["price"]) >= 0
    is_offer = (instant["kind"] == Kind.LEVEL) & is_opposing & (instant["qty"] > 0)
    if theirs_ns < ours_ns and (is_offer & reaches_us).any():
        return CROSSED_ONLY if ours_ns == NEVER_NS else CROSSED_EARLIER
    return UNEXPLAINED


def _peer_fill_times(recording: Recording, trials: list[Trial]) -> list[int]:
    """One run serves all: with no partial fills, its orders do not affect each other."""
    # We take in an order before the events of its arrival time, and the peer after them.
    latency_ns = round(recording.profile.latency_ms * MS_NS) - 1
    peer = hft.HashMapMarketDepthBacktest([peer_asset(recording.tape, latency_ns)])
    peer.elapse(1)  # sets its clock to the start of the feed
    for order_id, trial in enumerate(trials):
        peer.elapse(trial.moment.ts_ns - peer.current_timestamp)
        submit = peer.submit_buy_order if trial.side == BUY else peer.submit_sell_order
        submit(0, order_id, trial.price / SCALE, trial.qty / SCALE, hft.GTX, hft.LIMIT, False)
    peer.elapse(HORIZON_NS)

    orders, times = peer.orders(0), []
    for order_id, trial in enumerate(trials):
        order = orders.get(order_id)
        if order.status == hft.FILLED and order.exch_timestamp < trial.moment.ts_ns + HORIZON_NS:
            times.append(order.exch_timestamp)
        else:
            times.append(REJECTED if order.status == hft.EXPIRED else NEVER_NS)
    peer.close()
    return times


def peer_asset(tape: Tape, latency_ns: int) -> hft.BacktestAsset:
    (symbol,) = tape.symbols.values()
    return (
        hft.BacktestAsset()
        .data([_peer_feed(tape)])
        .linear_asset(1.0)
        .constant_order_latency(latency_ns, 0)
        .risk_adverse_queue_model()
        .no_partial_fill_exchange()
        .tick_size(symbol.tick_size)
        .lot_size(symbol.lot_size)
    )


@cache  # the peer keeps only a pointer to it
def _peer_feed(tape: Tape) -> Events:
    events = tape.events
    kinds = {Kind.TRADE: hft.TRADE_EVENT, Kind.LEVEL: hft.DEPTH_EVENT, Kind.CLEAR: hft.DEPTH_CLEAR_EVENT}
    flags = np.select([events["kind"] == kind for kind in kinds], list(kinds.values()))
    sides = np.where(events["side"] == 0, hft.BUY_EVENT, hft.SELL_EVENT) * (events["kind"] != Kind.CLEAR)
    feed = np.zeros(len(events), hft.event_dtype)
    feed["ev"] = flags | sides | hft.EXCH_EVENT | hft.LOCAL_EVENT
    feed["exch_ts"] = feed["local_ts"] = events["ts_ns"]
    feed["px"], feed["qty"] = events["price"] / SCALE, events["qty"] / SCALE
    return feed
