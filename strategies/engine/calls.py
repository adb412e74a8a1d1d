"""The trader's entry points from Python."""

from typing import Any

from tapewise.strategies.engine.baselines import follow_baseline
from tapewise.strategies.engine.observation import write_observation
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.engine.trader import on_action, on_market_event, on_report
from tapewise.venue.compiler import Float32s, Float64s, compiled
from tapewise.venue.engine.market_data import MarketData, touch
from tapewise.venue.events import Events
from tapewise.venue.messages import Event, Report, event_at


@compiled
def dispatch_to_trader(trader: Trader, event: Event) -> bool:
    """Return whether the policy must now decide."""
    return on_market_event(trader, event)


@compiled
def dispatch_all_to_trader(trader: Trader, events: Events, start: int, stop: int) -> None:
    for index in range(start, stop):
        on_market_event(trader, event_at(events, index))


@compiled
def dispatch_report(trader: Trader, report: Report) -> None:
    on_report(trader, report)


@compiled
def observe(trader: Trader, out: Float32s) -> None:
    write_observation(trader, out)


@compiled
def act(trader: Trader, action: Float64s, next_order_id: int) -> tuple[int, bool]:
    """Return the size of the outbox, and whether the action was clipped."""
    trader.next_order_id = next_order_id
    was_clipped = on_action(trader, action)
    return trader.outbox_count, was_clipped


@compiled
def posted_request(trader: Trader, index: int) -> tuple[Any, ...]:
    """The fields of a Request."""
    return trader.outbox[index][:]


@compiled
def touch_price(data: MarketData, taker_side: int) -> int:
    return touch(data, taker_side)


@compiled
def baseline_action(trader: Trader, baseline: int, out: Float64s) -> None:
    follow_baseline(trader, baseline, out)
