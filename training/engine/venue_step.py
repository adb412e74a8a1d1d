"""One step against the simulated venue, in the order that the Runner keeps: venue, reports, trader."""

from tapewise.strategies.engine.parent import draw_parent
from tapewise.strategies.engine.state import symbol_index
from tapewise.strategies.engine.stop_loss import due_ns, note_report
from tapewise.strategies.engine.trader import begin_decision, on_action, on_own_event, on_report
from tapewise.training.engine.book_view import load_books, look_up
from tapewise.training.engine.episode import Episode, StepResult, close_step, is_truncated
from tapewise.training.engine.formula_rows import step_reward, take_last_row, take_row
from tapewise.training.engine.protecting import keep_stop
from tapewise.training.engine.rewards import add_to_gain, close_gains, task_reward
from tapewise.training.engine.sharing import Shared
from tapewise.training.engine.skipping import find_point, is_idle, skip_to_point
from tapewise.training.engine.warming import warm_trader, warm_venue
from tapewise.venue.compiler import Float32Grid, Float64s, kernel
from tapewise.venue.engine.exchange import on_event, send
from tapewise.venue.engine.margin import total_unrealized_pnl
from tapewise.venue.engine.position import notional
from tapewise.venue.engine.reports import FILLS_TO_DRAIN, has_due_report, take_report
from tapewise.venue.engine.state import NOT_FOUND, Venue, market_index
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import SELL, event_at, is_fill
from tapewise.venue.units import SCALE


@kernel
def open_step(
    venue: Venue, episode: Episode, events: Events, shared: Shared | None, action: Float64s
) -> None:
    """An episode's first step sends nothing. A step that is open already stays as it is.

    With nothing `shared`, it replays every event, and the code that looks things up is not compiled.
    """
    if episode.is_mid_step:
        return
    trader = episode.trader
    episode.is_mid_step, episode.reject_reason = True, 0
    if episode.has_begun:
        episode.was_clipped = on_action(trader, action)
        for index in range(trader.outbox_count):
            request = trader.outbox[index]
            if len(episode.stops) and venue.model.is_spot and request.side == SELL:  # it needs the coins
                keep_stop(venue, episode, symbol_index(trader, request.symbol_id))
            send(venue, request)
        if shared is not None and trader.outbox_count:
            load_books(venue, episode, shared.books, True)
        return
    if episode.start:
        warm_trader(episode, events, venue, shared)
        warm_venue(venue, episode)
    if _has_one_parent(episode):
        draw_parent(trader.symbols[0], episode.draw)


@kernel
def run_to_decision(
    venue: Venue, episode: Episode, events: Events, shared: Shared | None, rows: Float32Grid
) -> bool:
    """False if the venue's fills must be drained, or the next window is needed: then call again."""
    trader, next_point, is_decision = episode.trader, 0, True
    if shared is not None and len(shared.points) and episode.has_begun:
        find_point(episode, shared.points)
        next_point = shared.points[episode.point].event if 0 < episode.point < len(shared.points) else 0
    while episode.cursor < episode.end and not venue.account.liquidations:
        if venue.fill_count > FILLS_TO_DRAIN:
            return False
        if shared is not None and episode.cursor < next_point and is_idle(venue, episode):
            skip_to_point(venue, episode, shared.points)
        event = event_at(events, episode.cursor)
        episode.cursor += 1
        index = symbol_index(trader, event.symbol_id)
        if index == NOT_FOUND:
            continue
        if shared is not None and len(shared.books):
            event = look_up(venue, episode, events, shared.books[index], index, event)
        on_event(venue, event)
        while has_due_report(venue):
            report = take_report(venue)
            reason = on_report(trader, report)
            episode.reject_reason = reason or episode.reject_reason
            if len(episode.stops) and symbol_index(trader, report.symbol_id) != NOT_FOUND:
                note_report(episode.stops[symbol_index(trader, report.symbol_id)], report)
            if len(episode.gains):
                add_to_gain(episode, report, reason > 0)
            if episode.has_reward and is_fill(report):
                episode.fees += report.paid
                episode.traded += notional(report.price, report.qty)
        episode.ts_ns = event.ts_ns
        if event.kind == Kind.TRADE:
            episode.last_symbol_index = index
            if len(episode.stops) and due_ns(episode.stops[index]) <= event.ts_ns:
                keep_stop(venue, episode, index)
                if shared is not None:
                    load_books(venue, episode, shared.books, True)
        if on_own_event(trader, trader.symbols[index], event) and take_row(episode, rows):
            episode.last_symbol_index = index
            break
    else:
        if episode.has_more and not venue.account.liquidations:
            return False
        take_last_row(episode, rows)
        is_decision = False
    if shared is not None:
        load_books(venue, episode, shared.books, False)
    if is_decision:
        begin_decision(trader, episode.ts_ns)
    return True


@kernel
def finish_step(venue: Venue, episode: Episode) -> StepResult:
    trader, account = episode.trader, venue.account
    market = venue.markets[market_index(venue, trader.symbols[episode.last_symbol_index].symbol_id)]
    unrealized = total_unrealized_pnl(venue)
    change = close_step(episode, account.wallet + unrealized)
    noise = 0.0
    if len(episode.gains):
        close_gains(venue, episode)
    if len(episode.last_steps):
        change, noise = task_reward(venue, episode, change)
    episode.objective += change
    reward, open_orders = step_reward(episode, change - noise if episode.reduces_variance else change), 0
    for index in range(len(trader.symbols)):
        open_orders += trader.symbols[index].order_count
    return StepResult(
        change,
        reward - episode.reject_penalty if episode.reject_reason else reward,
        account.liquidations > 0
        or (_has_one_parent(episode) and trader.symbols[0].parent[0].progress.is_done),
        is_truncated(episode),
        episode.ts_ns,
        market.symbol_id,
        market.data.prints.last_price / SCALE,
        market.position.qty / SCALE,
        account.wallet - trader.opening_wallet,
        unrealized,
        episode.steps,
        account.wallet,
        episode.value,
        venue.fees.tier,
        account.liquidations,
        open_orders,
        episode.reject_reason,
        episode.was_clipped,
    )


@kernel
def _has_one_parent(episode: Episode) -> bool:
    """Then the episode is that order."""
    parent = episode.trader.symbols[0].parent
    return len(parent) > 0 and not parent[0].series.repeats
