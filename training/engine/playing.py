"""Many steps of one episode in one call, for a network or for actions that are known beforehand."""

from tapewise.strategies.bundles.deciding import Decider, write_action
from tapewise.training.engine.episode import Episode, StepResult, is_truncated
from tapewise.training.engine.venue_step import finish_step, open_step, run_to_decision
from tapewise.venue.compiler import Float32Grid, Float64Grid, Table, compiled
from tapewise.venue.engine.state import Venue, market_index
from tapewise.venue.events import Events
from tapewise.venue.units import SCALE


@compiled
def play(
    venue: Venue,
    episode: Episode,
    events: Events,
    rows: Float32Grid,
    decider: Decider,
    actions: Float64Grid,
    positions: Float64Grid,
    results: Table[StepResult],
    start: int,
) -> tuple[int, bool]:
    """Fill a row of each a step; with no network, read `actions`. Return the next row, and whether it ended.

    It stops short if the venue's fills must be drained: then call again from that row.
    """
    trader = episode.trader
    for step in range(start, len(actions)):
        if len(decider.program.weights) and not episode.is_mid_step:
            write_action(trader, decider, actions[step])
        open_step(venue, episode, events, actions[step])
        if not run_to_decision(venue, episode, events, rows):
            return step, False
        results[step] = finish_step(venue, episode)
        for index in range(len(trader.symbols)):
            market = venue.markets[market_index(venue, trader.symbols[index].symbol_id)]
            positions[step, index] = market.position.qty / SCALE
        if venue.account.liquidations or is_truncated(episode):
            return step + 1, True
    return len(actions), False
