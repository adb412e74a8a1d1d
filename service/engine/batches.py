"""Two ways for a Runner to go through a batch, with one outcome. Each returns how many events it showed."""

from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from tapewise.service.engine.fast_path import (
    BOOK_UPDATES,
    DECISION,
    END,
    MARKS,
    NEXT_UNSEEN,
    REPORTS_DUE,
    TRADES,
    UNSEEN,
    WANTED_UNSEEN,
    run_lane,
)
from tapewise.service.execution.paper import PaperBroker
from tapewise.strategies.host import StrategyHost
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import Event
from tapewise.venue.units import NEVER_NS

if TYPE_CHECKING:
    from tapewise.service.engine.runner import Runner


def show_in_lane(runner: "Runner", events: Events, broker: PaperBroker, host: StrategyHost) -> int:
    """For one strategy on a paper broker: compiled code runs on until Python has something to do."""
    simulator, risk, place, last = broker._simulator, broker._risk, -1, len(events) - 1
    wants = (TRADES | MARKS if risk else 0) | (
        TRADES | MARKS | BOOK_UPDATES if runner._shows_book_updates else 0
    )
    wants |= TRADES if host.shows_every_trade or runner._sample_ns != NEVER_NS else 0
    while place < last and not runner._must_yield:
        asked = wants
        if simulator.reports:  # a refusal, which comes with the very next event
            asked |= NEXT_UNSEEN
        elif risk and risk.exposure.working:  # the gate may withdraw it first. Else it can hear afterwards
            asked |= WANTED_UNSEEN
        place, stage, is_wanted, event = run_lane(simulator.venue, host.trader, events, place + 1, asked)
        runner._shown_at = perf_counter()
        if risk and is_wanted and stage != UNSEEN:
            risk.on_event(event)
        if stage <= DECISION:
            if event[1] in host.contexts:
                host.call_hook(event, stage == DECISION)
        elif stage == REPORTS_DUE:
            simulator.collect_reports()
            runner._router.deliver(broker._take_reports(), runner._hosts)
            if event[1] in host.contexts:
                host.on_event(event)
        elif stage == END:
            return len(events)
        elif is_wanted or event[2] == Kind.TRADE:
            runner._show(event)
        else:
            _show_quietly(runner, events, place, place + 1)
        if event[0] >= runner._sample_ns and is_wanted:
            runner._sample_ns = runner._take_sample(event[0])
    return place + 1


def show_in_turn(runner: "Runner", events: Events) -> int:
    """For any broker and any strategies."""
    kinds, shown = events["kind"], 0
    is_wanted = kinds == Kind.TRADE.value
    if runner._shows_book_updates:
        is_wanted |= events["more"] == 0
    if runner._broker and runner._broker._risk:
        is_wanted |= kinds == Kind.MARK.value
    places = np.flatnonzero(is_wanted)
    columns = (events[name][places].tolist() for name in Event._fields)
    for place, event in zip(places.tolist(), zip(*columns, strict=True), strict=True):
        if shown < place:
            shown = _show_quietly(runner, events, shown, place)
        if runner._must_yield:
            return shown
        runner._shown_at = perf_counter()
        runner._show(event)  # type: ignore[arg-type]  # a plain tuple is quicker to make
        if event[0] >= runner._sample_ns:
            runner._sample_ns = runner._take_sample(event[0])
        shown = place + 1
    return shown if runner._must_yield else _show_quietly(runner, events, shown, len(events))


def _show_quietly(runner: "Runner", events: Events, start: int, stop: int) -> int:
    seen = start
    while (
        runner._broker and start < stop and (place := runner._broker._show_events(events, start, stop)) < stop
    ):
        _catch_up(runner, events, seen, place)
        runner._router.deliver(runner._broker._take_reports(), runner._hosts)
        seen, start = place, place + 1
        if runner._must_yield:
            stop = start
    _catch_up(runner, events, seen, stop)
    return stop


def _catch_up(runner: "Runner", events: Events, start: int, stop: int) -> None:
    for host in runner._hosts if start < stop else ():
        host.see_quietly(events, start, stop)
